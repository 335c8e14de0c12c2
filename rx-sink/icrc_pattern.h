/*
 * Checks an ICRC without a CRC of the payload, where that payload has been seen before.
 *
 * A CRC is linear. Take the headers' part out of a good frame's ICRC, and a residue is left that
 * depends on the payload alone. So a frame with the same residue has sound headers, and if its
 * payload is the same too, its ICRC is right. The payload's last eight bytes count with the
 * headers, since they may hold a stamp.
 */
#pragma once

#include <stdalign.h>

#include "common/roce/icrc.h"
#include "common/roce/layers.h"

#define ICRC_PATTERN_CHUNKS 5U /* IPv6, UDP, the BTH and a RETH fit */
#define ICRC_PATTERN_TAIL_BYTES 8U
#define ICRC_MOVING_BYTES 4U

typedef uint64_t icrc_chunk __attribute__((vector_size(16), aligned(1), may_alias));

struct icrc_pattern {
    /* For the 16-byte chunks before the payload, the nearest first: */
    icrc_chunk covered[ICRC_PATTERN_CHUNKS]; /* the bits that the ICRC covers */
    icrc_chunk weights[ICRC_PATTERN_CHUNKS]; /* what carries each word to the payload's end */
    struct roce_layout layout;               /* all 0 until one is learnt */
    uint32_t residue;
    uint32_t tail_part;                                      /* what `tail` adds to an ICRC */
    uint64_t tail;                                           /* the last bytes of the payload */
    uint32_t moving_parts[ICRC_MOVING_BYTES][UINT8_MAX + 1]; /* the same of each such byte */
    /* Only its payload, but aligned as a received frame is, which makes a comparison faster. */
    alignas(64) uint8_t frame[ROCE_FRAME_MAX];
};

/* False for a short payload, for long headers, and on a CPU without carry-less multiplication. */
bool icrc_pattern_suits(const struct roce_layout *layout);

/* From a frame that suits, and whose ICRC is right. */
void icrc_pattern_learn(struct icrc_pattern *pattern, const uint8_t *frame,
                        const struct roce_layout *layout);

/*
 * In assembly, because an intrinsic would tie every loop that inlines it to one kind of CPU. Each
 * selector picks the low or the high words of both factors.
 */
#define ICRC_LOW_WORDS 0x00
#define ICRC_HIGH_WORDS 0x11
#ifdef __x86_64__
#define ICRC_MULTIPLY(a, b, words)                                                                 \
    ({                                                                                             \
        icrc_chunk product;                                                                        \
        __asm__ volatile("vpclmulqdq %3, %2, %1, %0"                                               \
                         : "=x"(product)                                                           \
                         : "x"(a), "xm"(b), "i"(words));                                           \
        product;                                                                                   \
    })
#else
#define ICRC_MULTIPLY(a, b, words) (__builtin_trap(), (a) ^ (b)) /* no layout suits */
#endif

static inline icrc_chunk icrc_pattern_weigh(const struct icrc_pattern *pattern,
                                            const uint8_t *payload, uint32_t nth)
{
    icrc_chunk bits = *((const icrc_chunk *)payload - nth - 1) & pattern->covered[nth];

    return ICRC_MULTIPLY(bits, pattern->weights[nth], ICRC_LOW_WORDS) ^
           ICRC_MULTIPLY(bits, pattern->weights[nth], ICRC_HIGH_WORDS);
}

/* What a sum of words, as they would stand at the payload's end, adds to an ICRC. */
static inline uint32_t icrc_reduce(icrc_chunk sum)
{
    /* The CRC's polynomial, reflected, and its inverse modulo x^64: Montgomery's reduction. */
    const icrc_chunk polynomial = { 0x1db710641 }, inverse = { 0xb4e5b025f7011641 };
    icrc_chunk quotient = ICRC_MULTIPLY(sum, inverse, ICRC_LOW_WORDS);

    return (uint32_t)(sum ^ ICRC_MULTIPLY(quotient, polynomial, ICRC_LOW_WORDS))[1];
}

static inline uint64_t icrc_tail(const uint8_t *frame, struct roce_layout layout)
{
    uint64_t tail;

    memcpy(&tail, frame + layout.icrc - sizeof(tail), sizeof(tail));
    return tail;
}

/* What the headers of a frame of the pattern's layout, and that tail, add to its ICRC. */
static inline uint32_t icrc_pattern_part(const struct icrc_pattern *pattern, const uint8_t *frame,
                                         uint64_t tail)
{
    const uint8_t *payload = frame + pattern->layout.payload;
    icrc_chunk sum = (icrc_chunk){ tail } ^ icrc_pattern_weigh(pattern, payload, 0) ^
                     icrc_pattern_weigh(pattern, payload, 1) ^
                     icrc_pattern_weigh(pattern, payload, 2);

    for (uint32_t nth = 3; pattern->layout.ip + nth * sizeof(sum) < pattern->layout.payload; nth++)
        sum ^= icrc_pattern_weigh(pattern, payload, nth);
    return icrc_reduce(sum);
}

/* If it is the pattern's own, and the frame's payload too, then the frame's ICRC is right. */
static inline uint32_t icrc_pattern_residue(const struct icrc_pattern *pattern,
                                            const uint8_t *frame)
{
    return icrc_pattern_part(pattern, frame, icrc_tail(frame, pattern->layout)) ^
           icrc_load(frame + pattern->layout.icrc);
}

/*
 * The covered bytes in which one QP's middle packets keep differing: the IP ID, and the low half of
 * the PSN.
 */
static inline uint32_t icrc_moving_offset(struct roce_layout layout, uint32_t nth)
{
    return nth < 2 ? layout.ip + 4U + nth : layout.bth + 8U + nth;
}

static inline __attribute__((always_inline)) uint32_t
icrc_pattern_moving_part(const struct icrc_pattern *pattern, const uint8_t *frame,
                         struct roce_layout layout)
{
    uint32_t part = 0;

#pragma GCC unroll 4
    for (uint32_t nth = 0; nth < ICRC_MOVING_BYTES; nth++)
        part ^= pattern->moving_parts[nth][frame[icrc_moving_offset(layout, nth)]];
    return part;
}

/* What the rest of a frame's headers add. */
static inline uint32_t icrc_pattern_fixed_part(const struct icrc_pattern *pattern,
                                               const uint8_t *frame)
{
    return icrc_pattern_part(pattern, frame, 0) ^
           icrc_pattern_moving_part(pattern, frame, pattern->layout);
}

/*
 * icrc_pattern_residue() by table look-ups, where the fixed part is known. `layout` is the
 * pattern's own; a caller that knows it as constants gets shorter code.
 */
static inline __attribute__((always_inline)) uint32_t
icrc_pattern_residue_from(const struct icrc_pattern *pattern, uint32_t fixed_part,
                          const uint8_t *frame, struct roce_layout layout)
{
    uint64_t tail = icrc_tail(frame, layout);
    uint32_t tail_part = pattern->tail_part;

    if (__builtin_expect(tail != pattern->tail, 0))
        tail_part = icrc_reduce((icrc_chunk){ tail });
    return fixed_part ^ tail_part ^ icrc_pattern_moving_part(pattern, frame, layout) ^
           icrc_load(frame + layout.icrc);
}

static inline bool icrc_pattern_fits_payload(const struct icrc_pattern *pattern,
                                             const uint8_t *frame)
{
    const struct roce_layout *layout = &pattern->layout;

    return !memcmp(frame + layout->payload, pattern->frame + layout->payload,
                   (size_t)(layout->icrc - layout->payload) - ICRC_PATTERN_TAIL_BYTES);
}
