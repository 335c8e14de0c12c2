/* Trials in which one QP is cut deep and left to recover. */
#include <math.h>

#include "primary/orchestrator/search/rp.h"

#define FIRST_BYTES 32e6
#define WATCH_NS 20e6
#define GROWTH 8
/* So deep that the timer steps before the bytes do, and leaving packets enough to time that step.
 */
#define DEEP_SHARE 0.017
#define SPACING_MAX_NS 1000.0
#define LOWERING_NEPERS 3.5
#define LOWERING_SHARE 0.55 /* of the target that a train and one step leave */
#define LOWERINGS_MAX 40
#define RESETS_WATCHED 10
#define PERIODS_WATCHED 64

struct schedule {
    struct rp_list rules;
    double now_ns;
};

static void add_train(struct schedule *schedule, const struct rp_known *known, double length_ns,
                      double spacing_ns)
{
    spacing_ns = fmax(fmin(spacing_ns, SPACING_MAX_NS), known->packet_ns);
    rp_list_add(&schedule->rules,
                "action=\"cnp\";period=\"%.0fns\";from=\"%.0fns\";until=\"%.0fns\";", spacing_ns,
                schedule->now_ns, schedule->now_ns + fmax(length_ns, 2.5 * spacing_ns));
    schedule->now_ns += length_ns;
}

static struct schedule deep_cut(const struct rp_known *known, double kept)
{
    struct schedule schedule = { .now_ns = 4 * known->lead_ns };
    double cuts = fmax(round(log(kept) / log(known->first_cut)), 2);

    add_train(&schedule, known, (cuts - 1.5) * known->decrease_period_ns,
              fmin(known->decrease_period_ns / 4, SPACING_MAX_NS / 2));
    return schedule;
}

static const json_t *run_schedule(struct search *search, const struct rp_known *known,
                                  const struct schedule *schedule, double watch_ns, double bytes,
                                  const char *purpose)
{
    double longest_ns = (double)search_longest_ns(search->testbed);

    search_set(search, "elastic=false");
    search_set(search, "duration=%.0fns", fmin(schedule->now_ns + watch_ns, longest_ns));
    search_set(search, "flows.0.depth=%u", known->depth);
    search_set(search, "flows.0.messages=%.0f", ceil(bytes / RP_MESSAGE_BYTES));
    search_set(search, "rules=(%s)", schedule->rules.text);
    return search_run(search, "rp/recovery", "%s", purpose);
}

/*
 * A cut that follows a step sets the target to the present rate. So each train takes the rate far
 * down, and the next comes as soon as one step has brought it halfway back.
 */
static void lower_target(struct schedule *schedule, const struct rp_known *known, double link_bps,
                         double period_high_ns)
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

static const json_t *run_ramp(struct search *search, const struct rp_known *known,
                              const json_t *steps, double kept)
{
    double link_bps = (double)search->testbed->link.rate_bps, bytes_per_ns = link_bps / 8e9;
    double period_ns = rp_side(steps, "rp.increase_period", "high");
    double reset_bytes = fmax(rp_side(steps, "rp.byte_reset", "low"), 0), early_bytes, watch_ns;
    struct schedule schedule = deep_cut(known, kept);

    schedule.now_ns += 3 * period_ns + 3.5 * reset_bytes / bytes_per_ns;
    early_bytes =
        (schedule.now_ns + fmax(known->half_life_ns, 0) + 100 * known->decrease_period_ns) *
        bytes_per_ns;
    lower_target(&schedule, known, link_bps, period_ns);
    early_bytes += schedule.now_ns * known->min_rate_bps / 8e9;
    watch_ns = fmax(RESETS_WATCHED * reset_bytes * 8e9 / known->min_rate_bps / 2,
                    PERIODS_WATCHED * period_ns);
    return run_schedule(search, known, &schedule, watch_ns,
                        early_bytes + RESETS_WATCHED * reset_bytes,
                        "rp: the increases, from a lowered target");
}

bool search_rp_recovery(struct search *search, const struct rp_known *known)
{
    double kept =
        fmax(DEEP_SHARE, 2 * known->min_rate_bps / (double)search->testbed->link.rate_bps);
    double bytes = FIRST_BYTES, watch_ns = fmax(WATCH_NS, 2e5 * known->packet_ns);
    const json_t *result = NULL;

    for (int round = 0; round < 3; round++) {
        struct schedule schedule = deep_cut(known, kept);

        result = run_schedule(search, known, &schedule, watch_ns, bytes,
                              "rp: the steps of the recovery");
        if (!rp_may_go_on(result))
            return false;
        if (search_measured(result, "rp.increase_period") &&
            (round || search_measured(result, "rp.byte_reset")))
            break;
        if (rp_side(result, "rp.increase_period", "low") > 0 &&
            isnan(rp_side(result, "rp.increase_period", "high"))) {
            kept /= 4;
        } else {
            bytes *= round ? 1 : GROWTH;
            watch_ns *= GROWTH;
        }
    }
    if (!search_measured(result, "rp.increase_period") ||
        !search_wants(search, "rp.ai_rate", "rp.hai_rate", NULL))
        return true;
    return rp_may_go_on(run_ramp(search, known, result, kept));
}
