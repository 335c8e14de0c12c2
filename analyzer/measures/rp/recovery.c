/*
 * The recovery of one QP. A first train of CNPs cuts deep and leaves the target rate alone, so the
 * steps back up are large and can be timed. Later trains, a step apart, lower the target, and the
 * climb after the last one shows what each step adds to it.
 */
#include "analyzer/measures/rp/recovery.h"

#define TRAIN_BREAK_SPACINGS 8.0

static size_t last_of_first_train(const struct timeline *timeline)
{
    double first_ns = timeline_cnp_ns(timeline, 0);
    size_t last = 1;

    for (; last + 1 < timeline->cnps.count; last++) {
        double last_ns = timeline_cnp_ns(timeline, last);

        if (timeline_cnp_ns(timeline, last + 1) - last_ns >
            TRAIN_BREAK_SPACINGS * (last_ns - first_ns) / (double)last)
            break;
    }
    return last;
}

static void offer_headline(struct result *result)
{
    struct measurement *all = *result_measurements(result);
    const struct measurement *period = measurement_known(all, parameter_key(RP_INCREASE_PERIOD));
    const struct measurement *reset = measurement_known(all, parameter_key(RP_BYTE_RESET));

    if (period)
        result_headline(result, text_join(textf("the sender NIC recovers by a step every %s",
                                                measurement_text(period)),
                                          " and every ", reset ? measurement_text(reset) : NULL));
}

static int recovery_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct timelines *timelines = state;

    (void)trial;
    timelines_warn_if_cut(state, result);
    if (sender_ignores_cnps(timelines, result))
        return 0;
    TIMELINES_FOREACH (timeline, timelines) {
        struct step_clocks clocks;
        size_t last;

        if (!timeline->departures.count || timeline->cnps.count < 2 || timeline->refused)
            continue;
        last = last_of_first_train(timeline);
        staircase_report(timeline, last, &clocks, result);
        if (last + 1 < timeline->cnps.count)
            ramp_report(timeline, &clocks, result);
        offer_headline(result);
        return 0;
    }
    result_undetermined(result, parameter_topic(RP_INCREASE_PERIOD, NULL),
                        "no QP got a train of CNPs");
    return 0;
}

const struct measure measure_recovery =
    TIMELINES_MEASURE("recovery", INVARIANTS_TIMING, recovery_end);
