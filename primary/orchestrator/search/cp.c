/* The switch: its rate, then ever deeper queues, until it drops or pauses; then each parameter. */
#include "primary/orchestrator/search/cp.h"

#include <glib.h>

#define FIRST_BURST_PACKETS 192.0
#define BURSTS_MAX 5
#define BURST_NOISES 3.0 /* a burst lasts this long, over the share by which it overloads */
#define BURST_SIDE_SHARE 0.4
#define FIRST_DEPTH_FRAMES 64.0
#define CLEAR_NOISES 8.0
#define UNMARKED_MAX_BYTES 2.5e6 /* above the kmin of common profiles, below most buffers */
#define UNMARKED_ROUND_TRIPS 2.0
#define CEILING_MARGIN 0.97
#define ROUND_TRIP_FRAMES 40.0 /* resolve a queue, and paths whose lengths differ by a little */
#define TRIAL_FRAMES 1e5
#define CROWD_BITS_PER_QP (100 * 200 * 8.0) /* its one small message, at 1% of the link */
#define CLASS_PACKETS 6000.0
#define CLASS_NS_MAX 3e9
#define EVEN_FILLS 1.5 /* times the full queue pass through it while two senders load it alike */

/* The smallest packets, from `least_bytes` on, of which the tester sends an overload. */
static void choose_packets(const struct search *search, struct cp_egress *egress,
                           uint32_t least_bytes)
{
    uint32_t most_bytes = search_largest_mtu_bytes(search);
    /* Each host has lanes of its own. */
    double all_pps = CEILING_MARGIN * search->port.send_pps * (egress->skew_ns > 0 ? 2 : 1);
    double one_pps = CEILING_MARGIN * fmin(search->lane.send_pps, search->lane.receive_pps);

    for (egress->payload_bytes = MIN(least_bytes, most_bytes);; egress->payload_bytes *= 2) {
        egress->frame_bytes = egress->payload_bytes + SEARCH_HEADER_BYTES;
        egress->port_bps = floor(fmin(search->top_bps, one_pps * egress->frame_bytes * 8));
        egress->total_bps = all_pps * egress->frame_bytes * 8;
        if (egress->payload_bytes >= most_bytes ||
            (egress->port_bps >= search->top_bps &&
             egress->total_bps >= (1 + BURST_SIDE_SHARE) * search->top_bps))
            return;
    }
}

/* The largest payload of which a round trip, and on a slow link a trial, holds enough. */
static uint32_t fine_payload_bytes(const struct search *search, uint32_t least_bytes)
{
    double frame_ns = fmin(search->round_trip_ns / ROUND_TRIP_FRAMES,
                           fmin(CP_TRIAL_NS_MAX, search->longest_ns) / TRIAL_FRAMES);
    double bytes = search->top_bps * frame_ns / 8e9;

    while (2.0 * least_bytes + SEARCH_HEADER_BYTES <= bytes &&
           least_bytes < search->path->mtu_bytes)
        least_bytes *= 2;
    return least_bytes;
}

static const struct search_result *run_burst(struct search *search, struct cp_known *known,
                                             double packets, const char *measures)
{
    struct cp_egress *egress = &known->egress;
    struct cp_script *script = cp_script_begin(egress);
    struct cp_team team = { .sides = egress->source_count - 1 };
    double side_bps = fmin(team.sides * BURST_SIDE_SHARE * egress->port_bps,
                           egress->total_bps - egress->port_bps);
    double for_ns = fmax(packets * egress->frame_bytes * 8e9 / egress->port_bps,
                         fmax(BURST_NOISES * egress->noise_ns / (team.sides ? BURST_SIDE_SHARE : 1),
                              2 * egress->skew_ns));

    cp_offer(script, team, egress->port_bps, side_bps, for_ns);
    cp_offer(script, team, 0, 0, 3 * for_ns);
    cp_open(search, CP_SWEEP_SCENARIO, measures, script);
    return search_run(search, "cp: does a burst of %.0f packets queue%s",
                      for_ns * egress->port_bps / 8e9 / egress->frame_bytes,
                      team.sides ? ", with a second sender" : "");
}

/* One sender goes first: two might take different paths, whose rates would add up. */
static bool find_rate(struct search *search, struct cp_known *known)
{
    struct cp_egress *egress = &known->egress;

    for (int burst = 0; burst <= BURSTS_MAX; burst++) {
        double packets = FIRST_BURST_PACKETS * pow(3, fmax(burst - 1, 0));
        bool last = burst == BURSTS_MAX || 3 * packets > cp_affordable(search, known) / 4;

        egress->source_count = burst && known->senders > 1 ? 2 : 1;
        egress->drain_bps = isinf(known->drain_error) ? egress->port_bps / 2 : egress->drain_bps;

        const struct search_result *result =
            run_burst(search, known, packets, last ? "marking buffer scheduler" : "queue");

        if (!(result->held & INVARIANT_DEVICE_ANSWERED))
            return false;
        cp_learn(known, result);
        if (cp_was_paused(result)) {
            /* A single sender was not held up, unless this is its burst. */
            egress->drain_bps =
                burst ? egress->port_bps : fmin(known->queue.drain_bps, egress->port_bps);
            known->paused = true;
            known->full_bytes = fmax(known->queue.peak_bytes, 8 * egress->frame_bytes);
            return true;
        }
        if (isfinite(known->drain_error) &&
            (known->queue.overflowed ||
             known->queue.peak_bytes >= FIRST_DEPTH_FRAMES / 2 * egress->frame_bytes))
            return true;
        if (last)
            break;
    }
    return false;
}

/* Whether it must be found where the queue ends: in a loss, or in a pause. */
static bool wants_limit(const struct search *search)
{
    return search_wants(search, CP_BUFFER, CP_XOFF, CP_HEADROOM);
}

/* Whether a queue that has neither overflowed nor been paused need go no deeper. */
static bool is_deep_enough(const struct search *search, const struct cp_known *known)
{
    const struct cp_egress *egress = &known->egress;
    double unmarked_bytes = fmax(UNMARKED_MAX_BYTES, UNMARKED_ROUND_TRIPS * search->link_bps *
                                                         search->round_trip_ns / 8e9);
    bool may_fill = search->testbed.limits.fill_buffer;

    if (may_fill && isinf(egress->ingress_bytes) && wants_limit(search))
        return false;
    if (!cp_wants_curve(search) && !wants_limit(search))
        return known->clean_bytes > cp_drained_bytes(egress, CLEAR_NOISES * egress->noise_ns);
    return known->all_marked_bytes > 0 ||
           (!may_fill && isinf(egress->ingress_bytes) && !(known->queue.marks > 0) &&
            known->clean_bytes > unmarked_bytes);
}

static void set_top(struct cp_known *known, double safe_bytes)
{
    known->top_bytes = fmin(1.2 * known->all_marked_bytes + 16 * known->egress.frame_bytes +
                                fmin(known->shortfall_bytes, known->all_marked_bytes),
                            safe_bytes);
}

/* What passes XOFF waits in the tester's port for as long as it drains. */
static double next_depth(const struct search *search, const struct cp_known *known, double bytes)
{
    double growth = search->testbed.limits.fill_buffer ? 3 : known->queue.marks > 0 ? 1.2 : 1.5;
    double pausable_bytes = cp_drained_bytes(&known->egress, cp_pause_budget_ns(search) / 2);

    if (isfinite(known->egress.ingress_bytes))
        return 2 * bytes;
    return fmin(growth * bytes, fmax(1.5 * bytes, bytes + pausable_bytes));
}

/* Deepens the queue from `depth_bytes` on. Returns what the last trial met. */
static const struct search_result *explore(struct search *search, struct cp_known *known,
                                           double depth_bytes, double most_bytes)
{
    const struct cp_egress *egress = &known->egress;
    const struct search_result *result;

    most_bytes = fmin(most_bytes, cp_affordable(search, known) * egress->frame_bytes / 3);
    for (;; depth_bytes = next_depth(search, known, depth_bytes)) {
        depth_bytes = fmin(depth_bytes, most_bytes);
        result = cp_sweep_once(search, known, (struct cp_sweep){ .to_bytes = depth_bytes }, "queue",
                               "a deeper queue");
        if (!result->ran || cp_was_paused(result))
            break;
        if (known->clean_bytes == 0)
            known->slack_bytes = fmin(fabs(known->queue.peak_bytes - depth_bytes),
                                      FIRST_DEPTH_FRAMES * egress->frame_bytes);
        known->all_marked_bytes = known->queue.all_marked_bytes;
        if (known->queue.overflowed) {
            known->clean_bytes = 0.93 * known->queue.peak_bytes;
            break;
        }
        known->clean_bytes = fmax(known->clean_bytes, known->queue.peak_bytes);
        known->shortfall_bytes = fmax(depth_bytes - known->queue.peak_bytes, 0);
        if (depth_bytes >= most_bytes || is_deep_enough(search, known))
            break;
    }
    set_top(known, known->clean_bytes);
    return result;
}

static void find_limit(struct search *search, struct cp_known *known)
{
    const struct cp_egress *egress = &known->egress;
    double depth_bytes = fmax(FIRST_DEPTH_FRAMES * egress->frame_bytes,
                              cp_drained_bytes(egress, BURST_NOISES * egress->noise_ns));

    if (search->testbed.limits.fill_buffer)
        depth_bytes = fmax(depth_bytes, cp_drained_bytes(egress, search->round_trip_ns));

    const struct search_result *result = explore(search, known, depth_bytes, INFINITY);

    known->paused = cp_was_paused(result);
    known->overflowed = !known->paused && known->queue.overflowed;
    known->full_bytes = known->queue.peak_bytes;
}

/* Where the switch limits each sender, more senders take the queue to the rest of the curve. */
static void deepen(struct search *search, struct cp_known *known)
{
    const struct cp_egress *egress = &known->egress;

    if (egress->sharing > 1 && !(1.15 * known->all_marked_bytes < known->top_bytes))
        explore(search, known, fmin(1.3 * known->all_marked_bytes, 2 * egress->ingress_bytes),
                egress->sharing * egress->ingress_bytes);
}

static const struct search_result *run_buffer(struct search *search, struct cp_known *known,
                                              double depth_bytes)
{
    double most_bytes = cp_affordable(search, known) * known->egress.frame_bytes;
    struct cp_sweep sweep = { .to_bytes = fmin(depth_bytes, most_bytes / 2) };

    if (depth_bytes > known->full_bytes && known->overflowed && known->egress.sharing > 1)
        sweep.even_packets =
            fmin(EVEN_FILLS * known->full_bytes, most_bytes / 4) / known->egress.frame_bytes;
    return cp_sweep_once(search, known, sweep, "buffer", "the buffer");
}

/* A queue that two even senders take deeper shows that the limit is on each of them. */
static void measure_buffer(struct search *search, struct cp_known *known)
{
    bool fill = known->overflowed && search->testbed.limits.fill_buffer;
    double excess_bytes = fmax(0.3 * known->full_bytes, 256 * known->egress.frame_bytes);
    const struct search_result *result =
        run_buffer(search, known, fill ? known->full_bytes + excess_bytes : known->top_bytes);
    const struct measurement *buffer = search_entry(result, CP_BUFFER);

    if (fill && buffer && buffer->inapplicable) {
        known->egress.ingress_bytes = 0.6 * known->full_bytes;
    } else if (fill && search->rough && !search->only_keys && result->last->shows) {
        /* A diagnosis saves this trial, which should still overflow a buffer that is mended. */
        search->tags.smallest = true;
        run_buffer(search, known, 5 * known->full_bytes);
    }
}

static void measure_marking(struct search *search, struct cp_known *known)
{
    if (isfinite(known->egress.ingress_bytes))
        deepen(search, known);
    if (known->paused && !(known->all_marked_bytes > 0) && !cp_push_to_pause(search, known))
        return;
    if (cp_wants_curve(search))
        cp_measure_curve(search, known);
}

static void measure_classes(struct search *search, const struct cp_known *known)
{
    const struct cp_egress *egress = &known->egress;
    double each_bps =
        fmin(fmin(0.9 * egress->port_bps, 1.2 * egress->drain_bps), egress->total_bps / 2);
    double time_ns =
        fmin(cp_load_ns(egress, CLASS_PACKETS), fmin(CLASS_NS_MAX, search->longest_ns));
    struct scenario *scenario = search_open(search, "cp/class-shares", time_ns);

    scenario->mtu_bytes = egress->payload_bytes;
    scenario_set_measures(scenario, "class_shares");
    search_flow(search, "first")->rate = whole_bps(each_bps);
    search_flow(search, "second")->rate = whole_bps(each_bps);
    search_run(search, "cp: the shares of two classes");
}

static struct cp_known first_known(const struct search *search)
{
    struct cp_known known = {
        .egress = { .noise_ns = search->noise_ns,
                    .calm_ns = search->scale.qps * CROWD_BITS_PER_QP * 1e9 / search->link_bps,
                    .ingress_bytes = INFINITY,
                    .sources = { { 0, CP_FIRST_PORT }, { 1, 0 } },
                    .sharing = 1 },
        .drain_error = INFINITY,
        .senders = MIN(search_senders(&search->testbed, ROLE_CP), CP_SOURCES_MAX),
        .all_marked_bytes = NAN,
    };

    choose_packets(search, &known.egress,
                   search->scale.mtu_bytes ?: fine_payload_bytes(search, SEARCH_MTU_BYTES));
    known.egress.drain_bps = known.egress.port_bps;
    return known;
}

void search_cp(struct search *search)
{
    struct cp_known known = first_known(search);
    struct cp_egress *egress = &known.egress;

    if (!find_rate(search, &known))
        return;
    /* Of small packets, one port may send too few to load a path, and two may take two paths. */
    if (search->several_paths && !cp_needs_no_side(egress))
        return;
    if (egress->sprayed)
        choose_packets(search, egress, fine_payload_bytes(search, SEARCH_MTU_MIN_BYTES));
    /* Until it is known which path a second sender takes, one is used only if it is needed. */
    egress->source_count =
        known.senders > 1 && (egress->sprayed || !cp_needs_no_side(egress)) ? 2 : 1;
    if (!known.paused)
        find_limit(search, &known);
    if (known.paused) {
        cp_find_xoff(search, &known);
        known.clean_bytes = egress->ingress_bytes;
        set_top(&known, known.clean_bytes);
    }
    if (!(known.top_bytes > 0))
        return;
    cp_survey_paths(search, &known);
    cp_measure_scheduler(search, &known);
    if (!known.paused && (known.overflowed || wants_limit(search)))
        measure_buffer(search, &known);
    if (cp_wants_curve(search) || search_wants(search, CP_XOFF))
        measure_marking(search, &known);
    if (known.paused && search_wants(search, CP_HEADROOM))
        cp_measure_headroom(search, &known);
    if (known.several_paths)
        cp_measure_other_paths(search, &known);
    if (!search->rough && !known.paused && !known.several_paths)
        measure_classes(search, &known);
}
