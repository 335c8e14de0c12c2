/* The switch: its rate, then ever deeper queues, then packets aimed where the fit is weakest. */
#include <limits.h>
#include <math.h>

#include "primary/orchestrator/search/cp_load.h"
#include "primary/orchestrator/search/scale.h"

#define SWEEP_SCENARIO "cp/marking-curve"
#define FRAME_BYTES_GUESS 1106.0 /* until a trial has shown it */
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
#define SURVEY_PACKETS 40000.0
#define SURVEYS_MAX 3
#define CYCLE_PACKETS 5000.0 /* an error of 0.01% in the rate moves the depth by half a frame */
#define ANCHOR_MARKS 300.0
#define KNEE_TRIALS_MAX 8
#define KNEE_PACKETS_MAX 6e6
#define WIDTH_WANTED 0.09 /* of the intervals of kmin and pmax, as a share of their values */
#define WIDTH_AIMED 0.07
#define ROUGHNESS 2.5 /* times as wide, where only a departure must be told */

struct knowledge {
    struct cp_egress egress;
    double drain_error; /* as a share of the rate */
    bool overflowed;
    double asked_bytes; /* the depth that the last exploring trial aimed at */
    double peak_bytes;  /* the deepest queue so far */
    double top_bytes;   /* how deep a sweep must go to cover the marking curve */
    double slack_bytes; /* by how much a shallow sweep misses its depth */
    double knee_low_bytes, knee_high_bytes, marks_per_byte;
};

/* What the trial's measure observed of the queue; NAN if it did not. */
static double queue_fact(const json_t *result, const char *name)
{
    const json_t *value = json_object_get(search_observed(result, "queue"), name);

    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* The packets that fit a trial of at most `most_ns`, with room for filling and draining. */
static double affordable(const struct search *search, const struct knowledge *known, double most_ns)
{
    double time_ns = fmin(most_ns, (double)search_longest_ns(search->testbed));

    return fmin(TRIAL_PACKETS_MAX, 0.7 * time_ns / cp_load_ns(&known->egress, 1));
}

/* Each trial's depth is bounded by what the last showed, so it fills the buffer only if allowed. */
static void set_common(struct search *search, const struct knowledge *known, const char *measures)
{
    search_set(search, "measures=[%s]", measures);
    search_set(search, "fills_buffer=false");
    if (known->egress.senders < 2)
        search_set(search, "flows.side.first_sender=0");
}

static const json_t *run_sweep(struct search *search, const struct knowledge *known,
                               struct cp_sweep sweep, const char *measures, const char *purpose)
{
    set_common(search, known, measures);
    cp_load_sweep(search, &known->egress, sweep);
    return search_run(search, SWEEP_SCENARIO, "cp: %s, to a depth of %.0f KB", purpose,
                      sweep.to_bytes / 1000);
}

/* Keeps the surest rate so far. */
static void learn_rate(struct knowledge *known, const json_t *result)
{
    double error = queue_fact(result, "drain_error_bps") / queue_fact(result, "drain_bps");

    if (error <= known->drain_error) {
        known->egress.drain_bps = queue_fact(result, "drain_bps");
        known->drain_error = error;
    }
}

/* One sender goes first: two might take different paths, whose rates would add up. */
static bool find_rate(struct search *search, struct knowledge *known)
{
    for (int burst = 0; burst <= BURSTS_MAX; burst++) {
        bool last = burst == BURSTS_MAX, with_side = burst && known->egress.senders > 1;
        double packets = ldexp(FIRST_BURST_PACKETS, burst > 1 ? burst - 1 : 0);
        const json_t *result;

        set_common(search, known, last ? "\"marking\",\"buffer\",\"scheduler\"" : "\"queue\"");
        cp_load_burst(search, &known->egress, packets, with_side);
        result = search_run(search, SWEEP_SCENARIO, "cp: does a burst of %.0f packets queue%s",
                            packets, with_side ? ", with a second sender" : "");
        if (!search_held(result, "device_answered"))
            return false;
        known->egress.frame_bytes = fmax(queue_fact(result, "frame_bytes"), 1);
        learn_rate(known, result);
        if (known->egress.drain_bps > 0 && (queue_fact(result, "lost") > 0 ||
                                            queue_fact(result, "peak_bytes") >=
                                                FIRST_DEPTH_FRAMES / 2 * known->egress.frame_bytes))
            return true;
    }
    return false;
}

/* Deepens the queue until it overflows or, where that is not allowed, until all is marked. */
static bool explore(struct search *search, struct knowledge *known)
{
    bool may_fill = search->testbed->limits.fill_buffer;
    double depth_bytes = FIRST_DEPTH_FRAMES * known->egress.frame_bytes, all_marked_bytes = NAN;
    double most_bytes = affordable(search, known, TRIAL_NS_MAX) * known->egress.frame_bytes / 3;
    double shortfall_bytes = 0; /* as when a shaper lets a burst through */

    while (depth_bytes <= most_bytes) {
        const json_t *result =
            run_sweep(search, known, (struct cp_sweep){ .to_bytes = depth_bytes, .cycles = 1 },
                      "\"queue\"", "a deeper queue");
        bool marked = queue_fact(result, "marks") > 0;

        if (!result)
            return false;
        if (!json_object_size(result))
            break;
        learn_rate(known, result);
        if (known->asked_bytes == 0)
            known->slack_bytes = fabs(queue_fact(result, "peak_bytes") - depth_bytes);
        known->asked_bytes = depth_bytes;
        known->peak_bytes = fmax(known->peak_bytes, queue_fact(result, "peak_bytes"));
        all_marked_bytes = queue_fact(result, "all_marked_bytes");
        known->overflowed = queue_fact(result, "lost") > (may_fill ? STRAY_LOSSES : 0);
        if (!known->overflowed)
            shortfall_bytes = fmax(depth_bytes - queue_fact(result, "peak_bytes"), 0);
        if (known->overflowed || !search_held(result, "no_pause") ||
            (!may_fill && (all_marked_bytes > 0 || (!marked && depth_bytes > UNMARKED_MAX_BYTES))))
            break;
        depth_bytes *= may_fill ? 3 : marked ? 1.2 : 1.5;
    }
    known->top_bytes = fmin(1.2 * all_marked_bytes + 16 * known->egress.frame_bytes +
                                fmin(shortfall_bytes, all_marked_bytes),
                            known->peak_bytes * (known->overflowed ? 0.93 : 1));
    return known->top_bytes > 0;
}

static bool measure_buffer(struct search *search, const struct knowledge *known)
{
    bool fill = known->overflowed && search->testbed->limits.fill_buffer;

    /* A diagnosis saves this trial, which should still overflow a buffer that has been mended. */
    double full_bytes =
        search->rough ? fmax(known->asked_bytes, 5 * known->peak_bytes) : known->asked_bytes;

    return run_sweep(
        search, known,
        (struct cp_sweep){ .to_bytes = fill ? full_bytes : known->top_bytes, .cycles = 1 },
        "\"buffer\"", "the buffer");
}

static const json_t *run_scheduler(struct search *search, const struct knowledge *known,
                                   unsigned others, double packets)
{
    struct cp_sweep sweep = {
        .from_bytes = known->top_bytes / 2,
        .to_bytes = known->top_bytes,
        .packets = packets,
        .cycles = 1,
        .side_share = SCHEDULER_SIDE_SHARE,
    };

    set_common(search, known, "\"scheduler\"");
    search_set(search, "flows.side.senders=%u", others ? others : 1);
    if (search->lean) /* the fault has survived the sweep of source ports already */
        search_set(search, "flows.side.qps=1");
    cp_load_sweep(search, &known->egress, sweep);
    return search_run(search, "cp/scheduler", "cp: the rate, and whether light senders overtake");
}

/* Every port takes part, since several may share a queue. A fault is tried with the fewest too. */
static bool measure_scheduler(struct search *search, const struct knowledge *known)
{
    unsigned fewest = search_wants(search, "cp.scheduler", NULL) ? SCHEDULER_SENDERS_MIN : 2;
    unsigned others =
        (unsigned)min_u64(known->egress.senders, search->lean ? fewest : UINT_MAX) - 1;
    double packets = fmin(SCHEDULER_PACKETS, affordable(search, known, SCHEDULER_NS_MAX));
    const json_t *result = run_scheduler(search, known, others, packets);

    /* On a slow, jittery egress a short trial may not do. */
    if (result && !(search_width(result, "cp.rate") <= RATE_WIDTH_WANTED)) {
        packets = fmin(4 * packets, affordable(search, known, TRIAL_NS_MAX));
        result = run_scheduler(search, known, others, packets);
    }
    if (!search->rough || others < SCHEDULER_SENDERS_MIN ||
        !json_object_get(search_last_trial(result), "shows"))
        return result;
    search_tag(search, "smallest", json_true());
    return run_scheduler(search, known, SCHEDULER_SENDERS_MIN - 1, packets);
}

static unsigned cycles_for(double packets)
{
    return (unsigned)fmin(fmax(packets / CYCLE_PACKETS, 3), CP_CYCLES_MAX);
}

static void learn_knee(struct knowledge *known, const json_t *result)
{
    learn_rate(known, result);
    known->knee_low_bytes = queue_fact(result, "knee_low_bytes");
    known->knee_high_bytes = queue_fact(result, "knee_high_bytes");
    known->marks_per_byte = queue_fact(result, "marks_per_byte");
}

static double width_goal(const struct search *search, double width)
{
    return search->rough ? ROUGHNESS * width : width;
}

/* Sweeps the whole curve, again with more packets if pmax needs them. */
static bool survey(struct search *search, struct knowledge *known)
{
    double most = affordable(search, known, TRIAL_NS_MAX), packets = fmin(SURVEY_PACKETS, most);

    for (int round = 0; round < SURVEYS_MAX; round++) {
        double least = 4 * known->top_bytes / known->egress.frame_bytes; /* in one cycle */
        struct cp_sweep sweep = { .to_bytes = known->top_bytes,
                                  .packets = packets,
                                  .cycles = (unsigned)fmax(
                                      fmin(cycles_for(packets), packets / least), 1) };
        const json_t *result = run_sweep(search, known, sweep, "\"marking\"", "the marking curve");
        double width = search_width(result, "cp.pmax");

        if (!result)
            return false;
        learn_knee(known, result);

        if (width <= width_goal(search, WIDTH_WANTED) ||
            !(queue_fact(result, "all_marked_bytes") > 0) || 1.2 * packets > most)
            break;
        packets = fmin(
            packets * (isnan(width) ? 8 : pow(width / width_goal(search, WIDTH_AIMED), 2)), most);
    }
    return true;
}

/*
 * N packets at x above the knee place it within 1.96 sqrt(x / (slope N)), so the queue is held as
 * little above it as is sure to be above. One deep cycle anchors the slope.
 */
static bool aim_at_knee(struct search *search, struct knowledge *known)
{
    double spent = 0, frame_bytes = known->egress.frame_bytes;

    for (int round = 0; round < KNEE_TRIALS_MAX && spent < KNEE_PACKETS_MAX; round++) {
        double width = known->knee_high_bytes - known->knee_low_bytes;
        double knee = known->knee_low_bytes + width / 2;
        double rise = fmax(0.3 * width, 2 * (known->slack_bytes - 2 * frame_bytes));
        double aim = fmax(fmax(width_goal(search, WIDTH_AIMED) * knee, 2 * frame_bytes), width / 5);
        double needed = 15.4 * (width + rise) / 2 / (known->marks_per_byte * aim * aim);
        double packets =
            fmin(fmax(1.5 * needed, CYCLE_PACKETS), affordable(search, known, TRIAL_NS_MAX));
        double anchor = ANCHOR_MARKS / (known->marks_per_byte * known->top_bytes / 8);
        struct cp_sweep sweep = { .from_bytes = known->knee_high_bytes,
                                  .to_bytes = known->knee_high_bytes + rise,
                                  .packets = packets,
                                  .cycles = cycles_for(packets),
                                  .anchor_bytes = known->top_bytes / 2,
                                  .anchor_packets = fmin(anchor, packets / 4) };
        const json_t *result;

        if (!(width > fmax(width_goal(search, WIDTH_WANTED) * knee, 3 * frame_bytes)) ||
            aim * sqrt(needed / packets) > 0.9 * width)
            break;
        if (!(result = run_sweep(search, known, sweep, "\"marking\"", "the knee")))
            return false;
        learn_knee(known, result);
        spent += packets;
    }
    return true;
}

static void measure_classes(struct search *search, const struct knowledge *known)
{
    double each_bps = fmin(0.9 * known->egress.port_bps, 1.2 * known->egress.drain_bps);
    double time_ns = fmin(cp_load_ns(&known->egress, SCHEDULER_PACKETS),
                          fmin(SCHEDULER_NS_MAX, (double)search_longest_ns(search->testbed)));

    search_set(search, "duration=%.0fns", time_ns);
    search_set(search, "measures=[\"class_shares\"]");
    search_set(search, "flows.first.rate=%.0fbps", each_bps);
    search_set(search, "flows.second.rate=%.0fbps", each_bps);
    search_run(search, "cp/class-shares", "cp: the shares of two classes");
}

void search_cp(struct search *search)
{
    const struct testbed *testbed = search->testbed;
    uint64_t limit_bps = testbed->limits.rate_bps ? testbed->limits.rate_bps : UINT64_MAX;
    struct knowledge known = {
        .egress = { .frame_bytes = FRAME_BYTES_GUESS,
                    .port_bps = (double)min_u64(testbed->link.rate_bps, limit_bps),
                    .senders = scale_senders(testbed, ROLE_CP) },
        .drain_error = INFINITY,
    };

    bool knee = search_wants(search, "cp.kmin", NULL);
    bool curve = knee || search_wants(search, "cp.kmax", "cp.pmax", "cp.mark_point", NULL);

    if (!search_gates(search, ROLE_CP) || !find_rate(search, &known) || !explore(search, &known))
        return;
    if (search_wants(search, "cp.buffer", NULL) && !measure_buffer(search, &known))
        return;
    if (!measure_scheduler(search, &known) || (curve && !survey(search, &known)) ||
        (knee && !aim_at_knee(search, &known)))
        return;
    if (!search->rough)
        measure_classes(search, &known);
}
