/* Trials in which one QP is cut deep and left to recover. */
#include "primary/orchestrator/search/rp.h"

#define FIRST_BYTES 32e6
#define WATCH_NS 20e6
#define GROWTH 8
/* Of the rate: so little that the timer steps before the byte counter, but enough to time it. */
#define DEEP_SHARE 0.017
#define SPACING_MAX_NS 1000.0
#define LOWERING_NEPERS 3.5
#define LOWERING_SHARE 0.55 /* of the target that a train and one step leave */
#define LOWERINGS_MAX 40
#define RESETS_WATCHED 10
#define PERIODS_WATCHED 64

struct cnp_schedule {
    struct rule_conf rules[1 + LOWERINGS_MAX];
    size_t count;
    double now_ns;
};

static void add_train(struct cnp_schedule *schedule, const struct rp_known *known, double length_ns,
                      double spacing_ns)
{
    spacing_ns = fmax(fmin(spacing_ns, SPACING_MAX_NS), known->packet_ns);
    schedule->rules[schedule->count++] = rp_cnp_train(
        "", spacing_ns, schedule->now_ns, schedule->now_ns + fmax(length_ns, 2.5 * spacing_ns));
    schedule->now_ns += length_ns;
}

static struct cnp_schedule deep_cut(const struct rp_known *known, double kept)
{
    struct cnp_schedule schedule = { .now_ns = 4 * known->lead_ns };
    double cuts = fmax(round(log(kept) / log(known->first_cut)), 2);

    add_train(&schedule, known, (cuts - 1.5) * known->decrease_period_ns,
              fmin(known->decrease_period_ns / 4, SPACING_MAX_NS / 2));
    return schedule;
}

static const struct search_result *run_schedule(struct search *search, const struct rp_known *known,
                                                const struct cnp_schedule *schedule,
                                                double watch_ns, double bytes, const char *purpose)
{
    struct scenario *scenario =
        search_open(search, "rp/recovery", fmin(schedule->now_ns + watch_ns, search->longest_ns));
    struct flow_conf *flow = search_flow(search, NULL);

    scenario->elastic = false;
    flow->depth = known->depth;
    flow->messages = (uint64_t)ceil(bytes / RP_MESSAGE_BYTES);
    SCENARIO_SET(scenario, rule, schedule->rules, schedule->count);
    return search_run(search, "%s", purpose);
}

/*
 * A cut that follows a step sets the target to the present rate. So each train takes the rate far
 * down, and the next comes as soon as one step has brought it halfway back.
 */
static void lower_target(struct cnp_schedule *schedule, const struct rp_known *known,
                         double link_bps, double period_high_ns)
{
    double length_ns = LOWERING_NEPERS * known->decrease_period_ns / -log(known->first_cut) +
                       fmax(known->half_life_ns, 0) / M_LN2;
    double trains = 3 + log(known->min_rate_bps / link_bps) / log(LOWERING_SHARE);

    for (int i = 0; i < fmin(trains, LOWERINGS_MAX); i++) {
        if (i)
            schedule->now_ns += period_high_ns + 2 * known->decrease_period_ns + known->lead_ns / 5;
        add_train(schedule, known, length_ns, known->decrease_period_ns / 2);
    }
}

static void run_ramp(struct search *search, const struct rp_known *known,
                     const struct search_result *steps, double kept)
{
    double link_bps = search->link_bps, bytes_per_ns = link_bps / 8e9;
    double period_ns = search_high(steps, RP_INCREASE_PERIOD);
    double reset_bytes = fmax(search_low(steps, RP_BYTE_RESET), 0), early_bytes, watch_ns;
    struct cnp_schedule schedule = deep_cut(known, kept);

    schedule.now_ns += 3 * period_ns + 3.5 * reset_bytes / bytes_per_ns;
    early_bytes =
        (schedule.now_ns + fmax(known->half_life_ns, 0) + 100 * known->decrease_period_ns) *
        bytes_per_ns;
    lower_target(&schedule, known, link_bps, period_ns);
    early_bytes += schedule.now_ns * known->min_rate_bps / 8e9;
    watch_ns = fmax(RESETS_WATCHED * reset_bytes * 8e9 / known->min_rate_bps / 2,
                    PERIODS_WATCHED * period_ns);
    run_schedule(search, known, &schedule, watch_ns, early_bytes + RESETS_WATCHED * reset_bytes,
                 "rp: the increases, from a lowered target");
}

/* A bound on both sides is enough to aim the ramp by. */
static bool bounds_period(const struct search_result *result)
{
    return !isnan(search_low(result, RP_INCREASE_PERIOD)) &&
           !isnan(search_high(result, RP_INCREASE_PERIOD));
}

void search_rp_recovery(struct search *search, const struct rp_known *known)
{
    double kept = fmax(DEEP_SHARE, 2 * known->min_rate_bps / search->link_bps);
    double bytes = FIRST_BYTES, watch_ns = fmax(WATCH_NS, 2e5 * known->packet_ns);
    const struct search_result *result = NULL;

    for (int round = 0; round < 3; round++) {
        struct cnp_schedule schedule = deep_cut(known, kept);

        result = run_schedule(search, known, &schedule, watch_ns, bytes,
                              "rp: the steps of the recovery");
        if (!rp_may_be_dcqcn(result))
            return;
        if ((search->rough ? bounds_period(result)
                           : search_measured(result, RP_INCREASE_PERIOD) != NULL) &&
            (round || search_measured(result, RP_BYTE_RESET)))
            break;
        if (search_low(result, RP_INCREASE_PERIOD) > 0 &&
            isnan(search_high(result, RP_INCREASE_PERIOD))) {
            kept /= 4;
        } else {
            bytes *= round ? 1 : GROWTH;
            watch_ns *= GROWTH;
        }
    }
    if (bounds_period(result) && search_wants(search, RP_AI_RATE, RP_HAI_RATE))
        run_ramp(search, known, result, kept);
}
