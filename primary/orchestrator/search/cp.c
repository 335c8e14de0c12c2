/* The switch: its rate, then ever deeper queues, then packets aimed where the fit is weakest. */
#include "primary/orchestrator/search/cp_load.h"

#define SWEEP_SCENARIO "cp/marking-curve"
#define FIRST_BURST_PACKETS 192.0
#define BURSTS_MAX 4
#define FIRST_DEPTH_FRAMES 64.0

#define UNMARKED_MAX_BYTES 2.5e6 /* above the kmin of common profiles, below most buffers */
#define STRAY_LOSSES 16
#define TRIAL_NS_MAX 15e9
#define TRIAL_PACKETS_MAX 2e6
#define SCHEDULER_PACKETS 6000.0
#define SCHEDULER_NS_MAX 3e9
#define SCHEDULER_SENDERS_MIN 3U
#define SCHEDULER_SIDE_SHARE 0.3
#define RATE_WIDTH_WANTED 0.05
#define CURVE_PACKETS 40000.0
#define CURVE_TRIALS_MAX 3
#define CYCLE_PACKETS 5000.0 /* an error of 0.01% in the rate moves the depth by half a frame */
#define ANCHOR_MARKS 300.0
#define KNEE_TRIALS_MAX 8
#define KNEE_PACKETS_MAX 6e6
#define WIDTH_WANTED 0.09 /* of the intervals of kmin and pmax, as a share of their values */
#define WIDTH_AIMED 0.07
#define ROUGHNESS 2.5 /* times as wide, where only a departure must be told */

struct cp_known {
    struct cp_egress egress;
    double drain_error; /* as a share of the rate */
    bool overflowed;
    double asked_bytes;          /* the depth that the last exploring trial aimed at */
    double peak_bytes;           /* the deepest queue so far */
    double top_bytes;            /* how deep a sweep must go to cover the marking curve */
    double slack_bytes;          /* by how much a shallow sweep misses its depth */
    struct observed_queue queue; /* as the latest trial saw it */
};

/* The packets that fit a trial of at most `most_ns`, with room for filling and draining. */
static double affordable(const struct search *search, const struct cp_known *known, double most_ns)
{
    double time_ns = fmin(most_ns, search->longest_ns);

    return fmin(TRIAL_PACKETS_MAX, 0.7 * time_ns / cp_load_ns(&known->egress, 1));
}

/* Keeps the surest rate so far. */
static void learn(struct cp_known *known, const struct search_result *result)
{
    double error = result->observed.queue.drain_error_bps / result->observed.queue.drain_bps;

    known->queue = result->observed.queue;
    if (error <= known->drain_error) {
        known->egress.drain_bps = known->queue.drain_bps;
        known->drain_error = error;
    }
}

static const struct search_result *run_sweep(struct search *search, const struct cp_known *known,
                                             struct cp_sweep sweep, const char *measure,
                                             const char *purpose)
{
    scenario_set_measures(cp_open_sweep(search, SWEEP_SCENARIO, &known->egress, sweep), measure);
    return search_run(search, "cp: %s, to a depth of %.0f KB", purpose, sweep.to_bytes / 1000);
}

/* One sender goes first: two might take different paths, whose rates would add up. */
static bool find_rate(struct search *search, struct cp_known *known)
{
    for (int burst = 0; burst <= BURSTS_MAX; burst++) {
        bool with_side = burst && known->egress.senders > 1;
        double packets = ldexp(FIRST_BURST_PACKETS, burst > 1 ? burst - 1 : 0);
        struct scenario *scenario =
            cp_open_burst(search, SWEEP_SCENARIO, &known->egress, packets, with_side);

        scenario_set_measures(scenario, burst == BURSTS_MAX ? "marking buffer scheduler" : "queue");

        const struct search_result *result =
            search_run(search, "cp: does a burst of %.0f packets queue%s", packets,
                       with_side ? ", with a second sender" : "");

        if (!(result->held & INVARIANT_DEVICE_ANSWERED))
            return false;
        learn(known, result);
        known->egress.frame_bytes = fmax(known->queue.frame_bytes, 1);
        if (known->egress.drain_bps > 0 &&
            (known->queue.lost > 0 ||
             known->queue.peak_bytes >= FIRST_DEPTH_FRAMES / 2 * known->egress.frame_bytes))
            return true;
    }
    return false;
}

/* Deepens the queue until it overflows or, where that is not allowed, until all is marked. */
static bool explore(struct search *search, struct cp_known *known)
{
    bool may_fill = search->testbed.limits.fill_buffer;
    double depth_bytes = FIRST_DEPTH_FRAMES * known->egress.frame_bytes, all_marked_bytes = NAN;
    double most_bytes = affordable(search, known, TRIAL_NS_MAX) * known->egress.frame_bytes / 3;
    double shortfall_bytes = 0; /* as when a shaper lets a burst through */

    while (depth_bytes <= most_bytes) {
        const struct search_result *result =
            run_sweep(search, known, (struct cp_sweep){ .to_bytes = depth_bytes, .cycles = 1 },
                      "queue", "a deeper queue");
        bool marked = result->observed.queue.marks > 0;

        if (!result->ran)
            break;
        learn(known, result);
        if (known->asked_bytes == 0)
            known->slack_bytes = fabs(known->queue.peak_bytes - depth_bytes);
        known->asked_bytes = depth_bytes;
        known->peak_bytes = fmax(known->peak_bytes, known->queue.peak_bytes);
        all_marked_bytes = known->queue.all_marked_bytes;
        known->overflowed = known->queue.lost > (may_fill ? STRAY_LOSSES : 0);
        if (!known->overflowed)
            shortfall_bytes = fmax(depth_bytes - known->queue.peak_bytes, 0);
        if (known->overflowed || !(result->held & INVARIANT_NO_PAUSE) ||
            (!may_fill && (all_marked_bytes > 0 || (!marked && depth_bytes > UNMARKED_MAX_BYTES))))
            break;
        depth_bytes *= may_fill ? 3 : marked ? 1.2 : 1.5;
    }
    known->top_bytes = fmin(1.2 * all_marked_bytes + 16 * known->egress.frame_bytes +
                                fmin(shortfall_bytes, all_marked_bytes),
                            known->peak_bytes * (known->overflowed ? 0.93 : 1));
    return known->top_bytes > 0;
}

static void measure_buffer(struct search *search, const struct cp_known *known)
{
    bool fill = known->overflowed && search->testbed.limits.fill_buffer;

    /* A diagnosis saves this trial, which should still overflow a buffer that has been mended. */
    double full_bytes =
        search->rough ? fmax(known->asked_bytes, 5 * known->peak_bytes) : known->asked_bytes;

    run_sweep(search, known,
              (struct cp_sweep){ .to_bytes = fill ? full_bytes : known->top_bytes, .cycles = 1 },
              "buffer", "the buffer");
}

static const struct search_result *
run_scheduler(struct search *search, const struct cp_known *known, unsigned others, double packets)
{
    struct cp_sweep sweep = {
        .from_bytes = known->top_bytes / 2,
        .to_bytes = known->top_bytes,
        .packets = packets,
        .cycles = 1,
        .side_share = SCHEDULER_SIDE_SHARE,
    };
    struct scenario *scenario = cp_open_sweep(search, "cp/scheduler", &known->egress, sweep);
    struct flow_conf *side = search_flow(search, "side");

    scenario_set_measures(scenario, "scheduler");
    side->senders = others ? others : 1;
    if (search->minimal_qps) /* the fault has survived the sweep of source ports already */
        side->qps = 1;
    return search_run(search, "cp: the rate, and whether light senders overtake");
}

/* Every port takes part, since several may share a queue. A fault is tried with the fewest too. */
static void measure_scheduler(struct search *search, const struct cp_known *known)
{
    unsigned fewest = search_wants(search, CP_SCHEDULER) ? SCHEDULER_SENDERS_MIN : 2;
    unsigned senders = known->egress.senders;
    unsigned others = (search->minimal_qps && fewest < senders ? fewest : senders) - 1;
    double packets = fmin(SCHEDULER_PACKETS, affordable(search, known, SCHEDULER_NS_MAX));
    const struct search_result *result = run_scheduler(search, known, others, packets);

    /* On a slow, jittery egress a short trial may not do. */
    if (!(search_width(result, parameter_key(CP_RATE)) <= RATE_WIDTH_WANTED)) {
        packets = fmin(4 * packets, affordable(search, known, TRIAL_NS_MAX));
        result = run_scheduler(search, known, others, packets);
    }
    if (search->rough && others >= SCHEDULER_SENDERS_MIN && result->last->shows) {
        search->tags.smallest = true;
        run_scheduler(search, known, SCHEDULER_SENDERS_MIN - 1, packets);
    }
}

static unsigned cycles_for(double packets)
{
    return (unsigned)fmin(fmax(packets / CYCLE_PACKETS, 3), CP_CYCLES_MAX);
}

static double width_goal(const struct search *search, double width)
{
    return search->rough ? ROUGHNESS * width : width;
}

/* Sweeps the whole curve, again with more packets if pmax needs them. */
static void sweep_curve(struct search *search, struct cp_known *known)
{
    double most = affordable(search, known, TRIAL_NS_MAX), packets = fmin(CURVE_PACKETS, most);

    for (int round = 0; round < CURVE_TRIALS_MAX; round++) {
        double least = 4 * known->top_bytes / known->egress.frame_bytes; /* in one cycle */
        struct cp_sweep sweep = { .to_bytes = known->top_bytes,
                                  .packets = packets,
                                  .cycles = (unsigned)fmax(
                                      fmin(cycles_for(packets), packets / least), 1) };
        const struct search_result *result =
            run_sweep(search, known, sweep, "marking", "the marking curve");
        double width = search_width(result, parameter_key(CP_PMAX));

        learn(known, result);
        if (width <= width_goal(search, WIDTH_WANTED) || !(known->queue.all_marked_bytes > 0) ||
            1.2 * packets > most)
            break;
        packets = fmin(
            packets * (isnan(width) ? 8 : pow(width / width_goal(search, WIDTH_AIMED), 2)), most);
    }
}

/*
 * N packets at x above the knee place it within 1.96 sqrt(x / (slope N)), so the queue is held as
 * little above it as is sure to be above. One deep cycle anchors the slope.
 */
static void aim_at_knee(struct search *search, struct cp_known *known)
{
    double spent = 0, frame_bytes = known->egress.frame_bytes;

    for (int round = 0; round < KNEE_TRIALS_MAX && spent < KNEE_PACKETS_MAX; round++) {
        double width = known->queue.knee_high_bytes - known->queue.knee_low_bytes;
        double knee = known->queue.knee_low_bytes + width / 2;
        double rise = fmax(0.3 * width, 2 * (known->slack_bytes - 2 * frame_bytes));
        double aim = fmax(fmax(width_goal(search, WIDTH_AIMED) * knee, 2 * frame_bytes), width / 5);
        double needed = 15.4 * (width + rise) / 2 / (known->queue.marks_per_byte * aim * aim);
        double packets =
            fmin(fmax(1.5 * needed, CYCLE_PACKETS), affordable(search, known, TRIAL_NS_MAX));
        double anchor = ANCHOR_MARKS / (known->queue.marks_per_byte * known->top_bytes / 8);
        struct cp_sweep sweep = { .from_bytes = known->queue.knee_high_bytes,
                                  .to_bytes = known->queue.knee_high_bytes + rise,
                                  .packets = packets,
                                  .cycles = cycles_for(packets),
                                  .anchor_bytes = known->top_bytes / 2,
                                  .anchor_packets = fmin(anchor, packets / 4) };

        if (!(width > fmax(width_goal(search, WIDTH_WANTED) * knee, 3 * frame_bytes)) ||
            aim * sqrt(needed / packets) > 0.9 * width)
            break;
        learn(known, run_sweep(search, known, sweep, "marking", "the knee"));
        spent += packets;
    }
}

static void measure_classes(struct search *search, const struct cp_known *known)
{
    double each_bps = fmin(0.9 * known->egress.port_bps, 1.2 * known->egress.drain_bps);
    double time_ns = fmin(cp_load_ns(&known->egress, SCHEDULER_PACKETS),
                          fmin(SCHEDULER_NS_MAX, search->longest_ns));
    struct scenario *scenario = search_open(search, "cp/class-shares", time_ns);

    scenario_set_measures(scenario, "class_shares");
    search_flow(search, "first")->rate = whole_bps(each_bps);
    search_flow(search, "second")->rate = whole_bps(each_bps);
    search_run(search, "cp: the shares of two classes");
}

void search_cp(struct search *search)
{
    struct cp_known known = {
        .egress = { .frame_bytes = SEARCH_FRAME_BYTES, /* until a trial has shown it */
                    .port_bps = fmin(search->link_bps, search->limit_bps),
                    .senders = search_senders(&search->testbed, ROLE_CP) },
        .drain_error = INFINITY,
    };

    if (!find_rate(search, &known) || !explore(search, &known))
        return;
    if (search_wants(search, CP_BUFFER))
        measure_buffer(search, &known);
    measure_scheduler(search, &known);
    if (search_wants(search, CP_KMIN, CP_KMAX, CP_PMAX, CP_MARK_POINT))
        sweep_curve(search, &known);
    if (search_wants(search, CP_KMIN))
        aim_at_knee(search, &known);
    if (!search->rough)
        measure_classes(search, &known);
}
