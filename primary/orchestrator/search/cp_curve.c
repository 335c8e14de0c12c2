/* The switch's marking curve: a sweep of all of it, then packets aimed where the fit is weakest. */
#include "primary/orchestrator/search/cp.h"

#define CURVE_PACKETS 40000.0
#define ROUGH_CURVE_PACKETS 15000.0
#define CURVE_TRIALS_MAX 3
#define CYCLE_PACKETS 5000.0 /* an error of 0.01% in the rate moves the depth by half a frame */
#define ANCHOR_MARKS 300.0
#define ANCHOR_SHARE 0.75 /* of the sweep's depth, which puts it just below kmax */
#define KNEE_TRIALS_MAX 8
#define KNEE_PACKETS_MAX 6e6
#define WIDTH_WANTED 0.09 /* of the intervals of kmin and pmax, as a share of their values */
#define WIDTH_AIMED 0.07
#define ROUGHNESS 2.2 /* times as wide, where only a departure must be told */

static unsigned cycles_for(double packets)
{
    return (unsigned)fmax(packets / CYCLE_PACKETS, 3);
}

static double width_goal(const struct search *search, double width)
{
    return search->rough ? ROUGHNESS * width : width;
}

/* Sweeps the whole curve, again with more packets if pmax needs them, or the kmin of a step. */
static void sweep_curve(struct search *search, struct cp_known *known)
{
    double most = cp_affordable(search, known);
    double packets = fmin(search->rough ? ROUGH_CURVE_PACKETS : CURVE_PACKETS, most);

    for (int round = 0; round < CURVE_TRIALS_MAX; round++) {
        double least = 4 * known->top_bytes / known->egress.frame_bytes; /* in one cycle */
        struct cp_sweep sweep = { .to_bytes = known->top_bytes,
                                  .packets = packets,
                                  .cycles = (unsigned)fmin(cycles_for(packets), packets / least) };
        const struct search_result *result =
            cp_run_sweep(search, known, sweep, "marking", "the marking curve");
        const struct measurement *pmax = search_entry(result, CP_PMAX);
        bool steps = pmax && pmax->inapplicable;
        double width = search_width(result, steps ? CP_KMIN : CP_PMAX);
        double excess = width / width_goal(search, WIDTH_AIMED);

        if (width <= width_goal(search, WIDTH_WANTED) || !(known->queue.all_marked_bytes > 0) ||
            1.2 * packets > most)
            break;
        packets = fmin(fmax(packets, least / 2) * (isnan(width) ? 4 : excess * excess), most);
    }
}

/*
 * N packets at x above the knee place it within 1.96 sqrt(x / (slope N)), so the queue is held as
 * little above it as is sure to be above. One deep cycle anchors the slope.
 */
static void aim_at_knee(struct search *search, struct cp_known *known)
{
    const struct observed_queue *queue = &known->queue; /* each sweep renews it */
    double spent = 0, frame_bytes = known->egress.frame_bytes;

    for (int round = 0; round < KNEE_TRIALS_MAX && spent < KNEE_PACKETS_MAX; round++) {
        double width = queue->knee_high_bytes - queue->knee_low_bytes;
        double least_bytes = fmax(3 * frame_bytes, 2.5 * queue->error_bytes);
        double knee = queue->knee_low_bytes + width / 2;
        double rise = fmax(0.3 * width, 2 * (known->slack_bytes - 2 * frame_bytes));
        double aim = fmax(fmax(width_goal(search, WIDTH_AIMED) * knee, 2 * frame_bytes), width / 5);
        double needed = 15.4 * (width + rise) / 2 / (queue->marks_per_byte * aim * aim);
        double packets =
            fmin(fmax(1.5 * needed, CYCLE_PACKETS), 0.75 * cp_affordable(search, known));
        double anchor_bytes = ANCHOR_SHARE * known->top_bytes;
        double anchor =
            ANCHOR_MARKS * 2 * anchor_bytes / (queue->marks_per_byte * pow(anchor_bytes - knee, 2));
        struct cp_sweep sweep = { .from_bytes = queue->knee_high_bytes,
                                  .to_bytes = fmin(queue->knee_high_bytes + rise, known->top_bytes),
                                  .packets = packets,
                                  .cycles = cycles_for(packets),
                                  .anchor_bytes = anchor_bytes,
                                  .anchor_packets = fmin(
                                      anchor, fmin(packets, cp_affordable(search, known) / 4)) };

        if (!(width > fmax(width_goal(search, WIDTH_WANTED) * knee, least_bytes)) ||
            sweep.to_bytes <= sweep.from_bytes || aim * sqrt(needed / packets) > 0.9 * width)
            break;
        cp_run_sweep(search, known, sweep, "marking", "the knee");
        spent += packets;
    }
}

void cp_measure_curve(struct search *search, struct cp_known *known)
{
    sweep_curve(search, known);
    if (search_wants(search, CP_KMIN))
        aim_at_knee(search, known);
}
