#include "primary/model/packet.h"

#include <assert.h>

#include "common/roce/bytes.h"
#include "common/roce/parse.h"

/* Three vectors. Two of these span any headers, from 54 bytes to 96. */
#define HALF_HEAD_BYTES 48U

static_assert(sizeof(struct packet) + ROCE_FRAME_MAX <= SIM_OBJECT_MAX, "a packet must fit");

static const struct roce_mac switch_mac = { { 0x02, 0xa7, 0x00, 0x00, 0x03, 0x00 } };

static inline struct packet *packet_new(struct sim *sim, enum model_frame_kind kind,
                                        uint32_t frame_bytes, uint32_t kept_bytes)
{
    struct packet *packet = sim_alloc(sim, sizeof(*packet) + kept_bytes);

    packet->wire_bytes = ether_wire_bytes(frame_bytes);
    packet->kept_bytes = (uint16_t)kept_bytes;
    packet->kind = (uint8_t)kind;
    packet->lane = 0;
    packet->corrupt = packet->selective = false;
    return packet;
}

struct packet *packet_from_header(struct sim *sim, const struct roce_path *path,
                                  const struct roce_header *header)
{
    uint32_t frame_bytes = roce_layout_of(path, header).icrc + ROCE_ICRC_BYTES;
    struct packet *packet = packet_new(sim, PACKET_ROCE, frame_bytes, 0);

    packet->path = *path;
    packet->header = *header;
    return packet;
}

struct packet *packet_from_pause(struct sim *sim, const struct pause_frame *pause)
{
    struct packet *packet = packet_new(sim, PACKET_PAUSE, ETHER_FRAME_MIN, 0);

    packet->pause = *pause;
    return packet;
}

static struct packet *parse_packet(struct sim *sim, const uint8_t *frame, uint32_t frame_bytes,
                                   bool keep_bytes, struct roce_packet *parsed)
{
    struct pause_frame pause;
    struct packet *packet;

    if (frame_bytes > ROCE_FRAME_MAX ||
        roce_parse(frame, frame_bytes, frame_bytes, parsed) != ROCE_PARSED || parsed->v1) {
        if (pause_parse(frame, frame_bytes, &pause))
            return packet_from_pause(sim, &pause);
        return packet_new(sim, PACKET_FOREIGN, frame_bytes, 0);
    }
    packet = packet_new(sim, PACKET_ROCE, frame_bytes, keep_bytes ? frame_bytes : 0);
    packet->path = parsed->path;
    packet->header = parsed->header;
    packet->ip_offset = parsed->layout.ip;
    if (keep_bytes)
        memcpy(packet->bytes, frame, frame_bytes);
    else
        packet->corrupt = !icrc_check(frame, parsed);
    return packet;
}

typedef uint64_t head_chunk __attribute__((vector_size(16), aligned(1), may_alias));

static inline head_chunk half_differences(const uint8_t *one, const uint8_t *other)
{
    const head_chunk *a = (const head_chunk *)one, *b = (const head_chunk *)other;

    return (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]);
}

/* All but the PSN's word, which ends the headers. */
static bool has_like_headers(const struct frame_memo *memo, const struct memo_head *head,
                             const uint8_t *frame)
{
    uint32_t half = memo->headers_bytes - 4 - HALF_HEAD_BYTES;
    head_chunk differences =
        half_differences(frame, head->bytes) | half_differences(frame + half, head->bytes + half);

    return head->known && !(differences[0] | differences[1]);
}

static bool has_like_payload(const struct frame_memo *memo, const uint8_t *frame)
{
    return !memcmp(frame + memo->headers_bytes, memo->payload, memo->payload_bytes);
}

static struct packet *recall(struct sim *sim, const struct frame_memo *memo,
                             const struct memo_head *head, const uint8_t *frame)
{
    struct packet *packet = packet_new(sim, PACKET_ROCE, memo->frame_bytes, 0);
    uint32_t word = load_be32(frame + memo->headers_bytes - 4);

    packet->path = head->path;
    packet->header = head->header;
    parse_sequence(frame + memo->headers_bytes - ROCE_BTH_BYTES, &packet->header);
    packet->corrupt = icrc_load(frame + memo->frame_bytes - ROCE_ICRC_BYTES) !=
                      (head->icrc ^ icrc_patch_delta(&memo->patch, word));
    return packet;
}

/* By the last byte of the destination QP. */
static struct memo_head *head_of(struct frame_memo *memo, const uint8_t *frame)
{
    return &memo->heads[frame[memo->headers_bytes - 5]];
}

static void remember(struct frame_memo *memo, const uint8_t *frame, uint32_t frame_bytes,
                     const struct roce_packet *parsed)
{
    struct roce_layout at = parsed->layout;

    if (at.payload != at.bth + ROCE_BTH_BYTES || at.icrc != at.payload + memo->payload_bytes ||
        at.icrc + ROCE_ICRC_BYTES != frame_bytes || at.payload > sizeof(memo->heads->bytes))
        return;
    if (!memo->frame_bytes) {
        memo->frame_bytes = frame_bytes;
        memo->headers_bytes = at.payload;
        memcpy(memo->payload, frame + at.payload, memo->payload_bytes);
        icrc_patch_init(&memo->patch, memo->payload_bytes);
    }

    struct memo_head *head = head_of(memo, frame);

    if (frame_bytes != memo->frame_bytes || !has_like_payload(memo, frame))
        return;
    *head = (struct memo_head){
        .path = parsed->path,
        .header = parsed->header,
        .icrc = icrc_load(frame + at.icrc) ^
                icrc_patch_delta(&memo->patch, load_be32(frame + at.payload - 4)),
        .known = true,
    };
    memcpy(head->bytes, frame, at.payload);
}

__attribute__((noinline)) static struct packet *
read_whole(struct sim *sim, const uint8_t *frame, uint32_t frame_bytes, struct frame_memo *memo)
{
    struct roce_packet parsed;
    struct packet *packet = parse_packet(sim, frame, frame_bytes, !memo, &parsed);

    if (memo && packet->kind == PACKET_ROCE && !packet->corrupt)
        remember(memo, frame, frame_bytes, &parsed);
    return packet;
}

struct packet *packet_from_frame(struct sim *sim, const uint8_t *frame, uint32_t frame_bytes,
                                 struct frame_memo *memo, uint8_t *unread_left)
{
    const struct memo_head *head =
        memo && frame_bytes == memo->frame_bytes ? head_of(memo, frame) : NULL;
    uint8_t left = unread_left ? *unread_left : 0;
    bool like =
        head && has_like_headers(memo, head, frame) && (left || has_like_payload(memo, frame));

    if (unread_left)
        *unread_left = (uint8_t)(!like ? 0 : left ? left - 1U : PACKET_UNREAD_MAX);
    return like ? recall(sim, memo, head, frame) : read_whole(sim, frame, frame_bytes, memo);
}

uint32_t packet_to_frame(const struct packet *packet, uint8_t *frame)
{
    if (packet->kind == PACKET_PAUSE)
        return pause_build(frame, &switch_mac, &packet->pause);
    if (!packet->kept_bytes)
        return roce_build(frame, &packet->path, &packet->header, NULL);
    memcpy(frame, packet->bytes, packet->kept_bytes);
    if (packet_ecn(packet) == ROCE_CE)
        roce_set_tos(frame + packet->ip_offset, packet->path.tos);
    return packet->kept_bytes;
}

static void pipe_fire(void *owner)
{
    struct packet_pipe *pipe = owner;
    struct packet *packet = queue_pop(&pipe->packets);
    const struct packet *next = queue_peek(&pipe->packets);

    if (next)
        sim_arm(pipe->sim, &pipe->timer, next->time_ps);
    pipe->sink.take(pipe->sink.owner, packet);
}

void packet_pipe_init(struct packet_pipe *pipe, struct sim *sim, struct packet_sink sink)
{
    *pipe = (struct packet_pipe){ .sim = sim, .sink = sink };
    sim_timer_init(sim, &pipe->timer, pipe_fire, pipe);
}
