/*
 * Header prediction. Most frames carry a WRITE or a SEND, and agree with the last one of their
 * opcode in every byte that steers the parser. One comparison then stands for its checks.
 */
#pragma once

#ifdef __AVX__
#include <immintrin.h>
#endif

#include "common/roce/parse.h"

#define PREDICTION_CHUNKS 3U
#define PREDICTION_OPCODES ROCE_READ_REQUEST /* all below it are RC WRITEs and SENDs */

typedef uint64_t prediction_chunk __attribute__((vector_size(32), aligned(1), may_alias));

/* One register. The compiler would take a wider vector apart in memory. */
#ifdef __AVX__
typedef prediction_chunk prediction_part;
#else
typedef uint64_t prediction_part __attribute__((vector_size(16), aligned(1), may_alias));
#endif

struct prediction {
    prediction_chunk wanted[PREDICTION_CHUNKS], mask[PREDICTION_CHUNKS];
    /* Also the bits that the ICRC covers and that stay the same in one QP's middle packets. */
    prediction_chunk qp_mask[PREDICTION_CHUNKS];
    struct roce_packet packet;
    uint32_t frame_bytes; /* as received; UINT32_MAX until one is learnt */
    bool v4;
};

#define PREDICTION_NONE ((struct prediction){ .frame_bytes = UINT32_MAX })

/* Takes a parsed, whole frame as the pattern, unless it is too short or its headers too long. */
void prediction_learn(struct prediction *prediction, const uint8_t *frame, uint32_t frame_bytes,
                      const struct roce_packet *packet);

static inline bool prediction_is_middle(uint8_t opcode)
{
    return !roce_is(opcode, ROCE_IS_FIRST) && !roce_is(opcode, ROCE_IS_LAST);
}

/* IPv4 with no tag and no options. */
static inline bool prediction_is_bare_v4(const struct prediction *prediction)
{
    const struct roce_layout *layout = &prediction->packet.layout;
    const uint16_t bth = LINK_HEADER_BYTES + IPV4_HEADER_BYTES + UDP_HEADER_BYTES;

    return prediction->v4 && layout->ip == LINK_HEADER_BYTES && layout->bth == bth &&
           layout->payload == bth + ROCE_BTH_BYTES;
}

/* Whether a frame of the prediction's length has the `wanted` headers, under one of its masks. */
static inline bool prediction_agrees(const struct prediction *prediction, const uint8_t *frame,
                                     const prediction_chunk *wanted, const prediction_chunk *mask)
{
    const prediction_part *seen = (const prediction_part *)frame;
    const prediction_part *same = (const prediction_part *)wanted;
    const prediction_part *bits = (const prediction_part *)mask;
    const size_t parts = sizeof(*mask) / sizeof(*bits); /* of a chunk */
    prediction_part differs = { 0 };

    for (size_t i = 0; i < 2 * parts; i++)
        differs |= (seen[i] ^ same[i]) & bits[i];
    /* Over IPv4 the second cache line need not be fetched. */
    if (prediction->packet.layout.payload > 2 * sizeof(*mask))
        for (size_t i = 2 * parts; i < PREDICTION_CHUNKS * parts; i++)
            differs |= (seen[i] ^ same[i]) & bits[i];
#ifdef __AVX__
    return _mm256_testz_si256((__m256i)differs, (__m256i)differs);
#else
    return !(differs[0] | differs[1]);
#endif
}

static inline bool prediction_matches(const struct prediction *prediction, const uint8_t *frame,
                                      uint32_t frame_bytes)
{
    return frame_bytes == prediction->frame_bytes &&
           prediction_agrees(prediction, frame, prediction->wanted, prediction->mask);
}

/* What a matching frame does not share with the pattern, of what a receiver reads. */
struct prediction_fields {
    struct roce_ip_words dst_ip;
    uint32_t dest_qp, psn;
    uint8_t tos;
    bool ack_req;
};

static inline struct prediction_fields prediction_read(const struct prediction *prediction,
                                                       const uint8_t *frame)
{
    const uint8_t *ip = frame + prediction->packet.layout.ip;
    const uint8_t *bth = frame + prediction->packet.layout.bth;
    struct roce_header header;

    parse_sequence(bth, &header);
    return (struct prediction_fields){
        .dst_ip = prediction->v4 ? roce_ip_load_v4_words(ip + 16) : roce_ip_load_words(ip + 24),
        .dest_qp = load_be32(bth + 4) & ROCE_QP_MASK,
        .psn = header.psn,
        .tos = prediction->v4 ? ip[1] : (uint8_t)(load_be16(ip) >> 4),
        .ack_req = header.ack_req,
    };
}

/* The pattern's packet, with those fields of a matching frame. */
static inline const struct roce_packet *prediction_complete(struct prediction *prediction,
                                                            const uint8_t *frame)
{
    struct prediction_fields seen = prediction_read(prediction, frame);
    struct roce_packet *packet = &prediction->packet;
    uint32_t extensions = packet->layout.bth + ROCE_BTH_BYTES;
    const uint64_t dst_ip[] = { htole64(seen.dst_ip.high), htole64(seen.dst_ip.low) };

    memcpy(&packet->path.dst_ip, dst_ip, sizeof(dst_ip));
    packet->path.tos = seen.tos;
    packet->header.dest_qp = seen.dest_qp;
    packet->header.psn = seen.psn;
    packet->header.ack_req = seen.ack_req;
    if (packet->layout.payload > extensions)
        parse_extensions(frame + extensions, packet->layout.payload - extensions, &packet->header);
    return packet;
}
