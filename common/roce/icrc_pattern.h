/*
 * Checks an ICRC without a CRC of the payload, where that payload has been seen before.
 *
 * A CRC is linear. Take the headers' part out of a good frame's ICRC, and a residue is left that
 * depends on the payload alone. So a frame with the same residue has sound headers, and if its
 * payload is the same too, its ICRC is right. The payload's last eight bytes count with the
 * headers, since they may hold a stamp.
 */
#pragma once

#include "common/roce/icrc.h"

#define ICRC_PATTERN_CHUNKS 5U /* IPv6, UDP, the BTH and a RETH fit */
#define ICRC_PATTERN_TAIL_BYTES 8U

typedef uint64_t icrc_chunk __attribute__((vector_size(16), aligned(1), may_alias));

struct icrc_pattern {
    /* For the 16-byte chunks before the payload, the nearest first: */
    icrc_chunk covered[ICRC_PATTERN_CHUNKS]; /* the bits that the ICRC covers */
    icrc_chunk weights[ICRC_PATTERN_CHUNKS]; /* what carries each word to the payload's end */
    struct roce_layout layout;               /* all 0 until one is learnt */
    uint32_t residue;
    uint8_t payload[ROCE_MTU_MAX];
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

/* `layout` is the pattern's own; a caller that knows it as constants gets shorter code. */
static inline __attribute__((always_inline)) uint32_t
icrc_pattern_residue(const struct icrc_pattern *pattern, const uint8_t *frame,
                     struct roce_layout layout)
{
    /* The CRC's polynomial, reflected, and its inverse modulo x^64: Montgomery's reduction. */
    const icrc_chunk polynomial = { 0x1db710641 }, inverse = { 0xb4e5b025f7011641 };
    const uint8_t *payload = frame + layout.payload;
    uint64_t tail;

    memcpy(&tail, frame + layout.icrc - sizeof(tail), sizeof(tail));

    icrc_chunk sum = (icrc_chunk){ tail } ^ icrc_pattern_weigh(pattern, payload, 0) ^
                     icrc_pattern_weigh(pattern, payload, 1) ^
                     icrc_pattern_weigh(pattern, payload, 2);

    for (uint32_t nth = 3; layout.ip + nth * sizeof(sum) < layout.payload; nth++)
        sum ^= icrc_pattern_weigh(pattern, payload, nth);

    icrc_chunk quotient = ICRC_MULTIPLY(sum, inverse, ICRC_LOW_WORDS);

    sum ^= ICRC_MULTIPLY(quotient, polynomial, ICRC_LOW_WORDS);
    return (uint32_t)sum[1] ^ icrc_load(frame + layout.icrc);
}

/* For a frame of the pattern's layout: whether its ICRC is right, if its payload is the pattern's.
 */
static inline __attribute__((always_inline)) bool
icrc_pattern_fits_headers(const struct icrc_pattern *pattern, const uint8_t *frame,
                          struct roce_layout layout)
{
    return icrc_pattern_residue(pattern, frame, layout) == pattern->residue;
}

static inline bool icrc_pattern_fits_payload(const struct icrc_pattern *pattern,
                                             const uint8_t *frame)
{
    const struct roce_layout *layout = &pattern->layout;

    return !memcmp(frame + layout->payload, pattern->payload,
                   (size_t)(layout->icrc - layout->payload) - ICRC_PATTERN_TAIL_BYTES);
}
