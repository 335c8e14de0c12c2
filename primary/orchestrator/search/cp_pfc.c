/* A lossless class: where the switch pauses, whether it marks before that, and its headroom. */
#include <glib.h>

#include "primary/orchestrator/search/cp.h"

#define LADDERS_MAX 7
#define LADDER_PACKETS 40000.0
#define STEP_WANTED 0.03 /* between the depths that enclose XOFF, as a share of them */
#define ROUGH_STEP_WANTED 0.08
#define STEP_FRAMES_MIN 3.0
#define SAFE_SHARE 0.93   /* of a depth that drew no pause */
#define XON_SHARE_MIN 0.5 /* a pause is taken to last until the queue has sunk this far */
#define PUSH_SHARE 1.05
#define PUSH_PACKETS 6000.0
#define PUSH_CYCLES_MAX 20.0
#define WITNESS_SHARE 0.05

static double drain_ns(const struct cp_egress *egress, double bytes)
{
    return cp_load_ns(egress, bytes / egress->frame_bytes);
}

/*
 * Each of `turns` ports in turn holds a depth of its own, from `low` to `high`, so that each pause
 * counter answers one question. After its rise a port goes on alone until the queue is all its own.
 */
static struct observed_xoff run_ladder(struct search *search, const struct cp_known *known,
                                       unsigned turns, double low_bytes, double high_bytes)
{
    struct cp_egress egress = cp_with_senders(known->egress, known->senders);
    struct cp_script *script = cp_script_begin(&egress);
    bool alone = known->senders < 2 || cp_needs_no_side(&egress);

    for (unsigned turn = 0; turn < turns; turn++) {
        double bytes = low_bytes * pow(high_bytes / low_bytes, turn / fmax(turns - 1, 1));
        struct cp_team team = { .main = turn, .sides = !alone };

        cp_rise(script, team, bytes, 0);
        cp_offer(script, team, fmin(egress.drain_bps, egress.port_bps), 0,
                 alone ? 0 : drain_ns(&egress, bytes));
        cp_drain(script, bytes + cp_drained_bytes(&egress, search->round_trip_ns));
    }
    cp_open(search, "cp/xoff", "xoff", script);
    return search_run(search, "cp: which of %u ports are paused, at %.0f to %.0f KB", turns,
                      low_bytes / 1000, high_bytes / 1000)
        ->observed.xoff;
}

/* The last trial has ports on both sides of XOFF, so that it stands alone when it is repeated. */
void cp_find_xoff(struct search *search, struct cp_known *known)
{
    double frame_bytes = known->egress.frame_bytes, high = known->full_bytes;
    double low = known->clean_bytes > 0 ? 0.7 * known->clean_bytes : high / 8;
    double wanted = search->rough ? ROUGH_STEP_WANTED : STEP_WANTED;

    for (int round = 0; round < LADDERS_MAX && !search->rc; round++) {
        double close = fmax(wanted * low, STEP_FRAMES_MIN * frame_bytes);
        double affordable = LADDER_PACKETS * frame_bytes / (4 * sqrt(low * high));
        unsigned turns = MIN(known->senders, (unsigned)fmin(fmax(affordable, 2), CP_SOURCES_MAX));
        /* While the range is wide its ends are known, and the turns go to dividing it. */
        double inset = high - low > close * (turns - 1) ? pow(high / low, 1.0 / (turns + 1))
                                                        : 1 / (1 + close / low / 4);
        struct observed_xoff seen = run_ladder(search, known, turns, low * inset, high / inset);

        if (isnan(seen.unpaused_bytes) && isnan(seen.paused_bytes))
            break;
        /* A threshold may move with the number of senders, so the latest trial decides. */
        high =
            isnan(seen.paused_bytes) ? fmax(high, seen.unpaused_bytes + close) : seen.paused_bytes;
        low = fmax(fmax(low < high ? low : high / 3, seen.unpaused_bytes), frame_bytes);
        high = fmax(high, low + frame_bytes);
        if (seen.paused_bytes - seen.unpaused_bytes <= 1.6 * close) {
            low = fmin(seen.unpaused_bytes, seen.paused_bytes);
            break;
        }
    }
    known->egress.ingress_bytes = SAFE_SHARE * low;
    known->full_bytes = high;
}

/* With one path, senders that have queues of their own fill those, as they would in an incast. */
bool cp_push_to_pause(struct search *search, const struct cp_known *known)
{
    struct cp_egress egress =
        known->several_paths ? known->egress : cp_with_senders(known->egress, known->senders);
    unsigned count = egress.source_count;
    struct cp_team team = { .sides = count - 1, .even = true };
    double bytes = count * (PUSH_SHARE * known->full_bytes + 2 * egress.frame_bytes);
    double packets = 4 * bytes / egress.frame_bytes;
    double pause_ns = drain_ns(&egress, (1 - XON_SHARE_MIN) * bytes) + search->round_trip_ns;
    double cycles = floor(fmin(fmin(ceil(PUSH_PACKETS / packets), PUSH_CYCLES_MAX),
                               cp_pause_budget_ns(search) / pause_ns));
    struct cp_script *script = cp_script_begin(&egress);

    if (cycles < 1 || packets > cp_affordable(search, known))
        return true;
    for (int cycle = 0; cycle < cycles; cycle++) {
        cp_rise(script, team, bytes, cp_load_ns(&egress, fmax(packets, PUSH_PACKETS / cycles)));
        cp_drain(script, bytes + cp_drained_bytes(&egress, search->round_trip_ns));
    }
    cp_open(search, "cp/pause-order", "pause_order", script);
    return !search_run(search, "cp: do %u senders draw marks before they are paused", count)
                ->has_finding;
}

/*
 * The others first fill the queue, so that none of the main sender's bytes leave while it runs into
 * its pause. One then goes on lightly. Its packets show how many of those bytes are there, and
 * where the main sender stopped.
 */
static double add_blocked_burst(struct cp_script *script, double front_bytes, double burst_ns)
{
    const struct cp_egress *egress = script->egress;
    struct cp_team team = { .sides = 1 };

    cp_rise(script, (struct cp_team){ .main = 1, .sides = egress->sharing - 2, .even = true },
            front_bytes, 0);
    cp_offer(script, team, egress->port_bps, WITNESS_SHARE * egress->drain_bps, burst_ns);
    return front_bytes + burst_ns * egress->port_bps / 8e9;
}

/* Failing that, all senders start at once, and each gets only its share of the egress. */
static double add_incast(struct cp_script *script, double xoff_bytes, double beyond_ns)
{
    const struct cp_egress *egress = script->egress;
    unsigned count = egress->source_count;
    double all_bps = fmin(count * egress->port_bps, egress->total_bps);
    double for_ns = xoff_bytes * 8e9 * count / fmax(all_bps - egress->drain_bps, 1) + beyond_ns +
                    2 * egress->skew_ns;

    cp_offer(script, (struct cp_team){ .sides = count - 1 }, all_bps / count,
             all_bps / count * (count - 1), for_ns);
    return for_ns * (all_bps - egress->drain_bps) / 8e9;
}

/* The gates' round trip crosses the sender's link and more, so a pause takes effect within it. */
void cp_measure_headroom(struct search *search, const struct cp_known *known)
{
    struct cp_egress *egress = arena_copy(&known->egress, sizeof(known->egress));
    double xoff_bytes = known->full_bytes + 32 * egress->frame_bytes;
    double beyond_ns = 1.2 * search->round_trip_ns;
    double xoff_ns = xoff_bytes * 8e9 / egress->port_bps, burst_ns = xoff_ns + beyond_ns;
    double front_bytes = cp_drained_bytes(egress, xoff_ns + search->round_trip_ns);
    double fillers =
        fmax(ceil(front_bytes / egress->ingress_bytes), cp_needs_no_side(egress) ? 1 : 2);
    bool blocks = egress->skew_ns == 0 && fillers < egress->sharing;

    /* XOFF may move with the number of senders, which a crowd keeps up where there is one. */
    if (blocks && search->scale.senders >= known->senders)
        egress->source_count = egress->sharing = (unsigned)fillers + 1;

    struct cp_script *script = cp_script_begin(egress);
    double bytes = blocks ? add_blocked_burst(script, front_bytes, burst_ns)
                          : add_incast(script, xoff_bytes, beyond_ns);
    double pause_ns = blocks ? drain_ns(egress, bytes - XON_SHARE_MIN * xoff_bytes) - burst_ns / 2
                             : drain_ns(egress, bytes);

    if (pause_ns > cp_pause_budget_ns(search) ||
        script->at_ns > cp_load_ns(egress, cp_affordable(search, known)))
        return;
    cp_drain(script, 1.5 * bytes);
    cp_open(search, "cp/headroom", "headroom", script);
    search_run(search, "cp: is there room for what a paused sender has on the way");
}
