/*
 * One DCQCN rate limiter. It has no timer: each call first catches up with the time that it is
 * given, so an idle limiter costs nothing. Rates and byte counts are of wire bytes.
 */
#pragma once

#include "common/config/device.h"

struct dcqcn {
    const struct rp_params *params;
    double line_bps, rate_bps, target_bps;
    double alpha;         /* as of period_ps */
    uint64_t period_ps;   /* the start of the latest alpha period that had a CNP */
    uint64_t quiet_ps;    /* no cut comes before this */
    uint64_t cut_ps;      /* a deferred cut, or TIME_NEVER */
    uint64_t increase_ps; /* the increase timer, or TIME_NEVER at line rate */
    uint64_t counted_bytes;
    uint64_t timer_steps, byte_steps;
    bool notified;
};

void dcqcn_init(struct dcqcn *dcqcn, const struct rp_params *params, uint64_t line_bps);
void dcqcn_advance(struct dcqcn *dcqcn, uint64_t now_ps);
void dcqcn_notify(struct dcqcn *dcqcn, uint64_t now_ps);

/* Counts a packet sent at the time of the last dcqcn_advance(). */
void dcqcn_count(struct dcqcn *dcqcn, uint32_t wire_bytes);

/* The time that those bytes take at the present rate. */
static inline uint64_t dcqcn_gap_ps(const struct dcqcn *dcqcn, uint32_t wire_bytes)
{
    return (uint64_t)(wire_bytes * 8e12 / dcqcn->rate_bps + 0.5);
}
