/* Value types that scenarios and testbeds share. */
#pragma once

#include "common/util/base.h"

#define CONFIG_NAME_MAX 64
#define CONFIG_TEXT_MAX 512
#define CONFIG_ANY UINT32_MAX

enum rate_kind {
    RATE_UNSET,
    RATE_SHARE,
    RATE_BPS
};

/* "50%" of the link, or "25Gbps". */
struct rate {
    enum rate_kind kind;
    double value; /* a ratio, or bit/s */
};

static inline uint64_t rate_bps(struct rate rate, uint64_t link_bps)
{
    return (uint64_t)(rate.kind == RATE_SHARE ? rate.value * (double)link_bps : rate.value);
}
