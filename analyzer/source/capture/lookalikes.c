#include "analyzer/source/capture/lookalikes.h"

#include "analyzer/source/capture/inspect.h"
#include "common/roce/parse.h"

/* Of IP with no option or extension, UDP and the BTH. */
struct header_form {
    uint32_t chunks, bth;
    uint32_t source_end, destination_end; /* of the addresses */
    uint32_t tos_shift;                   /* in the first 16 bits */
    _Alignas(16) uint8_t deciding[LOOKALIKE_CHUNKS_MAX * sizeof(header_chunk)];
};

/* clang-format off */
#define DECIDING_FROM_UDP(udp) \
    [(udp) + 2 ... (udp) + 5] = 0xff,  /* the destination port and the length */ \
    [(udp) + 8] = 0xff, 0x30,          /* the opcode and the pad */ \
    [(udp) + 13 ... (udp) + 15] = 0xff /* the QP */

static const struct header_form ipv4_form = {
    3, IPV4_HEADER_BYTES + UDP_HEADER_BYTES, 16, 20, 0,
    { [0] = 0xff,         /* the version and the header's length */
      [2] = 0xff, 0xff,   /* the length */
      [6] = 0x1f, 0xff,   /* the fragment's offset */
      [9] = 0xff,         /* the protocol */
      [12 ... 19] = 0xff, /* the addresses */
      DECIDING_FROM_UDP(IPV4_HEADER_BYTES) }
};

static const struct header_form ipv6_form = {
    4, IPV6_HEADER_BYTES + UDP_HEADER_BYTES, 24, 40, 4,
    { [0] = 0xf0,        /* the version */
      [4 ... 6] = 0xff,  /* the length and the protocol */
      [8 ... 39] = 0xff, /* the addresses */
      DECIDING_FROM_UDP(IPV6_HEADER_BYTES) }
};
/* clang-format on */

/* All that decides a parse besides the bytes from the IP header on. It is never 0. */
static uint64_t frame_outline(const struct captured_frame *frame, const struct link_header *link)
{
    static_assert(CAPTURE_LINKS <= 4 && LINK_TAGS_MAX <= 8, "below_ip has nine bits");
    uint32_t below_ip = (link->bytes * 4 + frame->link) * 2 + (link->type == LINK_IPV6);

    return (uint64_t)frame->frame_bytes << 32 | (frame->captured_bytes * 512 + below_ip);
}

static struct lookalike *slot_for(struct lookalikes *lookalikes, const uint8_t *ip,
                                  const struct header_form *form)
{
    uint32_t hash = load_be32(ip + form->source_end - 4) * 0x85ebca6bU +
                    load_be32(ip + form->destination_end - 4) * 0xc2b2ae35U +
                    load_be32(ip + form->bth + 4) * 0x9e3779b1U + ip[form->bth] * 0x27d4eb2fU;

    return &lookalikes->slots[hash >> (32 - LOOKALIKE_BITS)];
}

static bool fits(const struct lookalike *like, const struct captured_frame *frame,
                 const struct link_header *link, const struct header_form *form)
{
    const header_chunk *seen = (const header_chunk *)(frame->bytes + link->bytes);
    const header_chunk *deciding = (const header_chunk *)form->deciding;
    header_chunk differs = { 0 };

#pragma GCC unroll 4
    for (uint32_t i = 0; i < form->chunks; i++)
        differs |= (seen[i] ^ like->headers[i]) & deciding[i];
    return !(differs[0] | differs[1]) && like->outline == frame_outline(frame, link);
}

/* Only if all that decided the packet's layout and key lies where the form looks for it. */
static void remember(struct lookalike *like, const struct captured_frame *frame,
                     const struct link_header *link, const struct roce_packet *packet,
                     const struct record *record)
{
    const struct header_form *form = link->type == LINK_IPV4 ? &ipv4_form : &ipv6_form;

    if (packet->layout.bth != link->bytes + form->bth ||
        roce_is(packet->header.opcode, ROCE_HAS_DETH))
        return;
    like->outline = frame_outline(frame, link);
    like->key_number = record->flow;
    like->wire_bytes = record->wire_bytes;
    like->rest_at =
        packet->whole ? packet->layout.icrc : roce_opcodes[record->opcode].extension_bytes != 0;
    for (uint32_t i = 0; i < form->chunks; i++)
        like->headers[i] = ((const header_chunk *)(frame->bytes + link->bytes))[i];
}

static bool parse_after(struct lookalike *like, const struct pairing *pairing,
                        const struct captured_frame *frame, const struct link_header *link,
                        struct record *record)
{
    struct roce_packet packet;
    const struct roce_layout *layout = &packet.layout;
    uint32_t key_number;

    if (parse_frame(frame->bytes, frame->captured_bytes, frame->frame_bytes, link, &packet) !=
            ROCE_PARSED ||
        (key_number = pairing_key_number(pairing, &packet)) == KEY_NONE)
        return false;
    decap_count_as_ethernet(frame, &packet);
    *record = record_from_packet(&packet, 0, key_number, has_becn(frame->bytes + layout->bth));
    if (like)
        remember(like, frame, link, &packet, record);
    if (packet.whole)
        record->flags |= icrc_verdict(frame->bytes, layout->ip, layout->bth, layout->icrc);
    return true;
}

/* `like` is the frame's slot, or NULL. */
__attribute__((noinline, flatten)) static bool parse(struct lookalike *like,
                                                     const struct pairing *pairing,
                                                     const struct captured_frame *frame,
                                                     struct record *record)
{
    struct link_header link;

    if (!decap_link(frame, &link))
        return false;
    /* IPv4 gets a copy of the code, in which most of an address is a constant. */
    if (link.type == LINK_IPV4)
        return parse_after(like, pairing, frame,
                           &(struct link_header){ .bytes = link.bytes, .type = LINK_IPV4 }, record);
    return parse_after(like, pairing, frame, &link, record);
}

/*
 * A frame that has more to be read than its BTH. Such frames come at random among the others, so
 * they are listed without a branch, and finished afterwards.
 */
struct unfinished {
    const uint8_t *frame;
    struct record *record;
    uint16_t ip, bth, icrc; /* the last is 1 unless the frame is whole */
};

static void finish(const struct unfinished *rest)
{
    struct roce_packet packet = { .header.opcode = rest->record->opcode };
    struct record extended;

    parse_extensions(rest->frame + rest->bth + ROCE_BTH_BYTES, UINT32_MAX, &packet.header);
    extended = record_from_packet(&packet, 0, FLOW_NONE, 0);
    rest->record->aux = extended.aux;
    rest->record->syndrome = extended.syndrome;
    if (rest->icrc > 1)
        rest->record->flags |= icrc_verdict(rest->frame, rest->ip, rest->bth, rest->icrc);
}

struct batch {
    struct lookalikes *lookalikes;
    const struct pairing *pairing;
    struct unfinished *unfinished; /* the end of the list */
};

static bool read_in_form(struct batch *batch, const struct captured_frame *frame,
                         const struct link_header *link, const struct header_form *form,
                         struct record *record)
{
    if (frame->captured_bytes < link->bytes + form->chunks * sizeof(header_chunk) ||
        frame->captured_bytes > UINT16_MAX)
        return parse(NULL, batch->pairing, frame, record);
    const uint8_t *bytes = frame->bytes, *ip = bytes + link->bytes, *bth = ip + form->bth;
    struct lookalike *like = slot_for(batch->lookalikes, ip, form);
    struct roce_packet packet = { .path.tos = (uint8_t)(load_be16(ip) >> form->tos_shift) };

    if (!fits(like, frame, link, form))
        return parse(like, batch->pairing, frame, record);
    parse_sequence(bth, &packet.header);
    struct record made = record_from_packet(&packet, 0, like->key_number, has_becn(bth));
    uint16_t rest_at = like->rest_at;

    made.aux = made.syndrome = 0; /* until finish() */
    made.opcode = bth[0];
    made.wire_bytes = like->wire_bytes;
    *record = made;
    *batch->unfinished = (struct unfinished){ bytes, record, (uint16_t)link->bytes,
                                              (uint16_t)(link->bytes + form->bth), rest_at };
    batch->unfinished += rest_at != 0;
    return true;
}

/* Each call of read_in_form() gets a copy of the code, in which its form is a constant. */
static bool read_frame(struct batch *batch, const struct captured_frame *frame,
                       struct record *record)
{
    static const struct link_header untagged = { LINK_HEADER_BYTES, .type = LINK_IPV4 };
    struct link_header link;

    if (frame->link == CAPTURE_ETHERNET && frame->captured_bytes > LINK_HEADER_BYTES &&
        load_be16(frame->bytes + link_formats[CAPTURE_ETHERNET].type_at) == LINK_IPV4)
        return read_in_form(batch, frame, &untagged, &ipv4_form, record);
    if (!decap_link(frame, &link))
        return false;
    if (link.type == LINK_IPV4)
        return read_in_form(batch, frame, &link, &ipv4_form, record);
    if (link.type == LINK_IPV6)
        return read_in_form(batch, frame, &link, &ipv6_form, record);
    return parse(NULL, batch->pairing, frame, record);
}

__attribute__((flatten)) size_t lookalikes_read(struct lookalikes *lookalikes,
                                                const struct pairing *pairing,
                                                const struct stamped_frame *frames, size_t count,
                                                struct record *restrict records)
{
    struct unfinished unfinished[LOOKALIKES_BATCH];
    struct batch batch = { lookalikes, pairing, unfinished };
    struct record *record = records, *end = records + count;

    for (; record < end && read_frame(&batch, &frames->frame, record); frames++)
        record++;
    for (const struct unfinished *rest = unfinished; rest < batch.unfinished; rest++)
        finish(rest);
    return (size_t)(record - records);
}
