#include "analyzer/source/capture/reader_parts.h"

#include "analyzer/base/text.h"
#include "common/util/base.h"

#define FRAME_BYTES_MAX (66U * 1024) /* the largest IP packet, with any headers around it */

#define PCAP_MICROSECONDS 0xa1b2c3d4U
#define PCAP_NANOSECONDS 0xa1b23c4dU
#define PCAP_MODIFIED 0xa1b2cd34U /* old Linux builds add 8 bytes to each frame's head */
#define PCAP_FILE_BYTES 24U

#define ERF_HEAD_BYTES 16U
#define ERF_LIKELY_MAX 16384U
#define ERF_MORE 0x80U /* an extension header follows */

static const struct known_link {
    uint32_t number;
    enum capture_link link;
    const char *name;
} known_links[] = {
    { 1, CAPTURE_ETHERNET, "Ethernet" },
    { 113, CAPTURE_COOKED_V1, "Linux cooked v1" },
    { 276, CAPTURE_COOKED_V2, "Linux cooked v2" },
    { 101, CAPTURE_RAW_IP, "Raw IP" },
    { 12, CAPTURE_RAW_IP, "Raw IP" },
    { 228, CAPTURE_RAW_IP, "Raw IPv4" },
    { 229, CAPTURE_RAW_IP, "Raw IPv6" },
    { LINK_TYPE_ERF, CAPTURE_ETHERNET, "ERF" },
};

enum erf_content {
    ERF_UNKNOWN,
    ERF_ETHERNET,
    ERF_IP,
    ERF_INFINIBAND,
    ERF_NO_FRAME,
};

static const uint8_t erf_contents[ERF_MORE] = {
    [2] = ERF_ETHERNET,    [11] = ERF_ETHERNET, [16] = ERF_ETHERNET, [20] = ERF_ETHERNET,
    [21] = ERF_INFINIBAND, [22] = ERF_IP,       [23] = ERF_IP,       [25] = ERF_INFINIBAND,
    [27] = ERF_NO_FRAME,   [48] = ERF_NO_FRAME,
};

bool reader_give_up(struct reader *reader, const char *fault)
{
    reader->status = READER_UNREADABLE;
    reader->fault = fault;
    return false;
}

/* A damaged length swallows the frames after it, so only a likely one counts as cut off. */
bool reader_run_out(struct reader *reader, const struct unpacker *in, uint32_t wanted_bytes)
{
    if (in->fault)
        return reader_give_up(reader, in->fault);
    if (wanted_bytes > FRAME_BYTES_MAX)
        return reader_give_up(reader,
                              textf("a length of %u bytes reaches past its end", wanted_bytes));
    reader->status = in->at != in->end || in->cut_off ? READER_CUT_OFF : READER_END;
    return false;
}

struct reader_interface *reader_add_interface(struct reader *reader, uint32_t link_type,
                                              uint32_t snap_bytes, uint64_t ticks_per_s)
{
    struct reader_interface added = {
        .number = reader->interfaces->len,
        .link_type = link_type,
        .snap_bytes = snap_bytes,
        .ticks_per_s = ticks_per_s,
        .tick_ns = NS_PER_S % ticks_per_s ? 0 : NS_PER_S / ticks_per_s,
    };

    for (size_t i = 0; i < ARRAY_SIZE(known_links); i++)
        if (known_links[i].number == link_type) {
            added.link = &known_links[i];
            added.frame_link = known_links[i].link;
        }
    g_array_append_val(reader->interfaces, added);
    reader->section = &g_array_index(reader->interfaces, struct reader_interface,
                                     added.number - reader->section_interfaces);
    return &reader->section[reader->section_interfaces++];
}

static bool skip_foreign(struct reader *reader, uint32_t link_type)
{
    reader->foreign_frames++;
    reader->foreign_type = link_type;
    if (!reader->frames && !reader->mixes_links && link_type != LINK_TYPE_ERF)
        reader->status = READER_END;
    return false;
}

/* The record's own timestamp is the card's, and finer than that of any file around it. */
static bool unwrap_erf(struct reader *reader, struct stamped_frame *stamped)
{
    struct captured_frame *frame = &stamped->frame;
    const uint8_t *head = frame->bytes;
    uint32_t skip_bytes = ERF_HEAD_BYTES;

    if (frame->captured_bytes < ERF_HEAD_BYTES)
        return true;
    enum erf_content content = erf_contents[head[8] & ~ERF_MORE];
    uint64_t stamp = bswap_64(load_be64(head));

    if (content == ERF_NO_FRAME)
        return false;
    if (content == ERF_UNKNOWN || content == ERF_INFINIBAND)
        return skip_foreign(reader, content ? LINK_TYPE_INFINIBAND : LINK_TYPE_ERF);
    for (bool more = head[8] & ERF_MORE; more && skip_bytes < frame->captured_bytes;
         skip_bytes += 8)
        more = head[skip_bytes] & ERF_MORE;
    skip_bytes = (uint32_t)min_u64(skip_bytes + (content == ERF_IP ? 0 : 2), frame->captured_bytes);
    *frame = (struct captured_frame){
        head + skip_bytes,
        (uint32_t)min_u64(frame->captured_bytes - skip_bytes, load_be16(head + 14)),
        load_be16(head + 14), content == ERF_IP ? CAPTURE_RAW_IP : CAPTURE_ETHERNET
    };
    if (stamp)
        stamped->epoch_ns =
            (stamp >> 32) * NS_PER_S + (((stamp & UINT32_MAX) * NS_PER_S + (1U << 31)) >> 32);
    stamped->interface = stamped->interface * 4 + (head[9] & 3U);
    return true;
}

static void note_link(struct reader *reader, const struct known_link *link)
{
    reader->links_seen |= 1U << (link - known_links);
    reader->link_names = text_join(reader->link_names, ", ", link->name);
}

bool reader_deliver(struct reader *reader, struct reader_interface *interface,
                    struct stamped_frame *stamped, enum reader_usual usual)
{
    const struct known_link *link = interface->link;

    if (!link)
        return skip_foreign(reader, interface->link_type);
    if (!(reader->links_seen & 1U << (link - known_links)))
        note_link(reader, link);
    if (link->number == LINK_TYPE_ERF)
        return unwrap_erf(reader, stamped);
    interface->usual = true;
    reader->usual = reader->big_endian ? USUAL_NONE : usual;
    return true;
}

static bool next_erf(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped)
{
    const uint8_t *head = unpack_peek(in, ERF_HEAD_BYTES);
    uint32_t bytes = head ? load_be16(head + 10) : 0;

    if (head && bytes < ERF_HEAD_BYTES)
        return reader_give_up(reader, "an ERF record is shorter than its header");
    if (!head || !(head = unpack_peek(in, bytes)))
        return reader_run_out(reader, in, bytes);
    in->at += bytes;
    interface_set_frame(reader->section, head, bytes, bytes, stamped);
    stamped->epoch_ns = 0;
    return reader_deliver(reader, reader->section, stamped, USUAL_NONE);
}

/* ERF has no magic number, so the first record has to make sense. */
static bool is_erf(const uint8_t *head)
{
    enum erf_content content = erf_contents[head[8] & ~ERF_MORE];
    uint32_t bytes = load_be16(head + 10), wire_bytes = load_be16(head + 14);

    return content && bytes >= ERF_HEAD_BYTES && bytes <= ERF_LIKELY_MAX &&
           (content == ERF_NO_FRAME || (wire_bytes >= 20 && wire_bytes <= ERF_LIKELY_MAX));
}

static bool is_pcap_magic(uint32_t magic)
{
    return magic == PCAP_MICROSECONDS || magic == PCAP_NANOSECONDS || magic == PCAP_MODIFIED;
}

static bool is_pcap(const uint8_t *head)
{
    return is_pcap_magic(load_be32(head)) || is_pcap_magic(bswap_32(load_be32(head)));
}

static bool next_start(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped);

static bool next_pcap(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped)
{
    const uint8_t *head = unpack_peek(in, reader->head_bytes);

    if (!head)
        return reader_run_out(reader, in, 0);
    uint32_t bytes = pcap_captured_bytes(head, reader->big_endian);

    if (!bytes && is_pcap(head)) /* `cat` has joined two files */
        return next_start(reader, in, stamped);
    if (bytes > CAPTURED_BYTES_MAX)
        return reader_give_up(reader, textf("a frame claims a length of %u bytes", bytes));
    if (!(head = unpack_peek(in, reader->head_bytes + bytes)))
        return reader_run_out(reader, in, bytes);
    in->at += reader->head_bytes + bytes;
    pcap_read_frame(reader->section, head, reader->head_bytes, reader->big_endian, stamped);
    return reader_deliver(reader, reader->section, stamped,
                          reader->head_bytes == PCAP_HEAD_BYTES ? USUAL_PCAP : USUAL_NONE);
}

static bool begin_pcap(struct reader *reader, struct unpacker *in)
{
    const uint8_t *head = unpack_peek(in, PCAP_FILE_BYTES);

    if (!head)
        return reader_run_out(reader, in, 0);
    if (reader->interfaces->len == INTERFACES_MAX)
        return reader_give_up(reader, "it joins too many files");
    in->at += PCAP_FILE_BYTES;
    reader->big_endian = is_pcap_magic(load_be32(head));
    uint32_t magic = word(reader, head), link_type = word(reader, head + 20) & 0xffff;
    uint64_t unit_ns = magic == PCAP_NANOSECONDS ? 1 : NS_PER_US;

    reader->next = next_pcap;
    reader->head_bytes = PCAP_HEAD_BYTES + (magic == PCAP_MODIFIED ? 8 : 0);
    reader->section_interfaces = 0;
    if (link_type != LINK_TYPE_ERF)
        reader->unit_ns = max_u64(reader->unit_ns, unit_ns);
    reader_add_interface(reader, link_type, word(reader, head + 16), NS_PER_S / unit_ns);
    return false;
}

static bool next_start(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped)
{
    const uint8_t *head = unpack_peek(in, ERF_HEAD_BYTES);
    size_t bytes = unpack_at_hand(in);

    (void)stamped;
    if (bytes >= 4 && is_pcap(in->at))
        return begin_pcap(reader, in);
    if (bytes >= 4 && load_be32(in->at) == PCAPNG_SECTION) {
        reader->next = reader_next_pcapng;
        reader->mixes_links = true;
    } else if (head && is_erf(head)) {
        reader_add_interface(reader, LINK_TYPE_ERF, 0, NS_PER_S);
        reader->next = next_erf;
    } else if (bytes && !in->fault) {
        reader->status = READER_NO_CAPTURE;
    } else {
        reader_run_out(reader, in, 0);
    }
    return false;
}

bool reader_next(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped)
{
    reader->usual = USUAL_NONE;
    if (!reader->next) {
        reader->next = next_start;
        reader->interfaces = g_array_new(FALSE, FALSE, sizeof(struct reader_interface));
    }
    while (reader->status == READER_FRAME)
        if (reader->next(reader, in, stamped)) {
            reader->frames++;
            return true;
        }
    return false;
}

void reader_clear(struct reader *reader)
{
    if (reader->interfaces)
        g_array_unref(reader->interfaces);
    *reader = (struct reader){ 0 };
}
