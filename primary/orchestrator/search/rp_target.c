/* The target of a sender that slows down on delay: one QP's ACKs come later step by step. */
#include "primary/orchestrator/search/rp.h"

#define ROUNDS_MAX 4
#define MESSAGE_BYTES 32768U
#define TIMED_MESSAGES 80
#define LEVEL_ROUNDS 10
#define LEVELS_MAX 40U
#define COARSE_LOW_NS 2.5e3
#define COARSE_HIGH_NS 140e3
#define COARSE_RATIO 1.4
#define ROUGH_RATIO 1.04
#define FINE_RATIO 1.02
#define CLOCK_MARGIN_NS 400e3

struct ladder {
    struct rule_conf rules[LEVELS_MAX + 4];
    size_t count;
    double now_ns, delay_ns, trip_ns;
};

static void add_level(struct ladder *ladder, double delay_ns)
{
    struct rule_conf *rule = &ladder->rules[ladder->count++];

    *rule = scenario_new_rule(ACTION_DELAY, "delayed");
    rule->from_ns = whole_ns(ladder->now_ns);
    rule->delay_ns = whole_ns(fmax(delay_ns - ladder->delay_ns, 1));
    ladder->delay_ns += (double)rule->delay_ns;
    ladder->now_ns += LEVEL_ROUNDS * (ladder->trip_ns + delay_ns);
}

static const struct search_result *run_ladder(struct search *search, double low_ns, double high_ns,
                                              double ratio)
{
    double message_ns = 8e9 * MESSAGE_BYTES / search->link_bps;
    double trip_ns = search->round_trip_ns + 2 * search->noise_ns + message_ns + 2e3;
    double start_ns = RP_MARGIN_NS + TIMED_MESSAGES * trip_ns;
    /* Messages that come one by one show the QP the least round trip that there is. */
    double apart_ns = 4 * (search->noise_ns + message_ns),
           full_ns = start_ns + TIMED_MESSAGES * apart_ns;
    struct ladder ladder = { .now_ns = full_ns + CLOCK_MARGIN_NS, .trip_ns = trip_ns };

    add_level(&ladder, low_ns / 2);
    for (unsigned i = 0; i < LEVELS_MAX && ladder.delay_ns < high_ns; i++)
        add_level(&ladder, low_ns * pow(ratio, i));
    if (ratio < COARSE_RATIO)
        add_level(&ladder, 1.6 * ladder.delay_ns);
    add_level(&ladder, 2.2 * (ladder.delay_ns + search->noise_ns));
    ladder.now_ns += 0.7 * (ladder.now_ns - full_ns);

    struct scenario *scenario = search_open(search, "rp/target-rtt", ladder.now_ns);
    struct flow_conf *probe = search_flow(search, "probe"), *flow = search_flow(search, "delayed");

    scenario->elastic = false;
    scenario->mtu_bytes = search->path->mtu_bytes;
    SCENARIO_SET(scenario, rule, ladder.rules, ladder.count);
    for (size_t i = 0; i < scenario->phase_count; i++)
        scenario->phases[i].at_ns = whole_ns(full_ns);
    probe->start_ns = whole_ns(RP_MARGIN_NS);
    probe->stop_ns = flow->start_ns = whole_ns(start_ns);
    probe->message_bytes = flow->message_bytes = MESSAGE_BYTES;
    flow->rate = whole_bps(8e9 * MESSAGE_BYTES / apart_ns);
    flow->depth = (uint32_t)fmin(search_depth(search, search->link_bps, MESSAGE_BYTES) +
                                     2 * ladder.delay_ns / message_ns,
                                 SCENARIO_DEPTH_MAX);
    search->keeps_rate = true;
    return search_run(search, "rp: the delay at which it slows");
}

static bool has_onset(const struct search_result *trial, enum parameter_id id)
{
    (void)id;
    return trial->observed.delay_onset.low_ns > 0;
}

void search_rp_target(struct search *search)
{
    const struct search_result *result = rp_recall(search, has_onset, RP_TARGET_RTT);
    double ratio = search->rough ? ROUGH_RATIO : FINE_RATIO;

    for (int round = 0, coarse = 0; round < ROUNDS_MAX; round++) {
        double low_ns = result->observed.delay_onset.low_ns,
               high_ns = result->observed.delay_onset.high_ns;
        double reach_ns = search->noise_ns / 4 + 0.05 * low_ns;

        if (low_ns > 0)
            result =
                run_ladder(search, fmax(low_ns - reach_ns, low_ns / 2), high_ns + reach_ns, ratio);
        else if (coarse++ < 2)
            result = run_ladder(search, COARSE_LOW_NS / (coarse > 1 ? 8 : 1), COARSE_HIGH_NS,
                                COARSE_RATIO);
        else
            return;
        if (!result->ran || search_measured(result, RP_TARGET_RTT) ||
            result->observed.delay_onset.high_ns <
                ratio * FINE_RATIO * result->observed.delay_onset.low_ns)
            return;
    }
}
