/*
 * The mildest DCQCN that is allowed for, run over a QP's CNPs: a sender that outruns it ignores
 * them. Its limit starts at the link's rate and returns there whenever CNPs leave time for a step
 * up. Its alpha falls at once, but rises slowly. docs/reference/senders.md gives these limits.
 */
#pragma once

#include <math.h>
#include <stdbool.h>

#define MILD_CUT_DEPTH 0.1
#define MILD_DECREASE_NS 16e3
#define MILD_ALPHA_TICK_NS 1e3 /* alpha follows the share of such ticks that hold a CNP */
#define MILD_HALF_LIFE_NS 600e3
#define MILD_INCREASE_NS 55e3
#define MILD_INCREASE_PACKETS 40.0 /* at the link's rate; it counts only on a slow link */
#define MILD_EXCESS_FACTOR 1.05

struct mild_dcqcn {
    double link_bps, recovery_ns;
    double limit_bps; /* before any floor */
    double cut_ns, slow_alpha;
    unsigned cnps; /* since that cut */
};

/* A gap between CNPs in which a healthy sender may recover. */
static inline double mild_recovery_ns(double packet_bits, double link_bps)
{
    return fmax(MILD_INCREASE_NS, MILD_INCREASE_PACKETS * packet_bits * 1e9 / link_bps);
}

/* At a CNP. Alpha is 1 at a QP's very first, and 0 is the mildest where that was not seen. */
static inline struct mild_dcqcn mild_dcqcn_start(double link_bps, double packet_bits,
                                                 double time_ns, double alpha)
{
    return (struct mild_dcqcn){ link_bps, mild_recovery_ns(packet_bits, link_bps),
                                link_bps * (1 - MILD_CUT_DEPTH), time_ns, .slow_alpha = alpha };
}

/* Takes each later CNP. Returns the limit that has held since `cut_ns`. */
static inline double mild_dcqcn_take(struct mild_dcqcn *mild, double time_ns)
{
    double gap_ns = time_ns - mild->cut_ns, alpha, held_bps;

    mild->cnps++;
    if (gap_ns < MILD_DECREASE_NS)
        return mild->limit_bps;
    held_bps = gap_ns >= mild->recovery_ns ? mild->link_bps : mild->limit_bps;
    alpha = fmin(mild->cnps * MILD_ALPHA_TICK_NS / gap_ns, 1);
    mild->slow_alpha = alpha + (mild->slow_alpha - alpha) * exp2(-gap_ns / MILD_HALF_LIFE_NS);
    mild->limit_bps = held_bps * (1 - MILD_CUT_DEPTH * fmin(alpha, mild->slow_alpha));
    mild->cut_ns = time_ns;
    mild->cnps = 0;
    return held_bps;
}
