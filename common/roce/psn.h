/* Packet sequence numbers: 24 bits, compared over half their range. */
#pragma once

#include <stdint.h>

#define PSN_MASK 0xffffffU

static inline uint32_t psn_add(uint32_t psn, uint64_t steps)
{
    return (uint32_t)(psn + steps) & PSN_MASK;
}

/* How far `a` is ahead of `b`; negative when it is behind. */
static inline int32_t psn_diff(uint32_t a, uint32_t b)
{
    return (int32_t)((a - b) << 8) >> 8;
}
