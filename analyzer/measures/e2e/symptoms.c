/* Whether an end-to-end trial shows a symptom, from what `goodput` and `victim` made of it. */
#include "analyzer/core/measure.h"
#include "common/plan/plan.h"

#define COLLAPSE_SHARE 0.7 /* of the egress; headers alone take up to a quarter at a small MTU */
#define FAIR_INDEX 0.95    /* Jain's; 25/25/50 gives 0.89 */
#define INFLATION 2

static const struct measurement *figure(struct result *result, const char *key)
{
    return measurement_known(*result_measurements(result), key);
}

static int report(struct result *result, struct topic topic, bool known, bool present)
{
    if (known)
        result_flag(result, topic, present);
    else
        result_undetermined(result, topic, "the figures that would show it were not measured");
    return 0;
}

static int collapse_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct measurement *goodput = figure(result, "e2e.goodput");
    double egress_bps = (double)trial->testbed->link.rate_bps, offered_bps = 0;
    struct value declared = parameter_declared(&parameters[CP_RATE], &trial->testbed->declared);
    const struct measurement *errors = figure(result, "e2e.errors");

    (void)state;
    if (declared.kind)
        egress_bps = fmin(egress_bps, declared.number);
    /* Senders that are held to a light load, as by limits.rate, cannot fill the link. */
    for (uint32_t g = 0; g < trial->plan->group_count; g++)
        offered_bps += plan_requested_bytes(trial->plan, g, trial->plan->duration_ns) * 8e9 /
                       (double)trial->plan->duration_ns;
    egress_bps = fmin(egress_bps, offered_bps);
    return report(result,
                  (struct topic){ "symptom.collapse", "",
                                  "under incast, QPs fail or the link stays far from full", NULL },
                  goodput,
                  (goodput && goodput->high < COLLAPSE_SHARE * egress_bps) ||
                      (errors && errors->value.number > 0));
}

static int unfairness_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct measurement *index = figure(result, "e2e.jain_senders");

    (void)state;
    (void)trial;
    return report(
        result,
        (struct topic){ "symptom.unfairness", "", "equal senders get unequal shares", NULL }, index,
        index && index->high < FAIR_INDEX);
}

static int inflation_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct measurement *before = figure(result, "victim.p50_before"),
                             *after = figure(result, "victim.p50_after");

    (void)state;
    (void)trial;
    return report(result,
                  (struct topic){ "symptom.latency", "",
                                  "load in another class at least doubles a small message's time",
                                  NULL },
                  before && after, before && after && after->low > INFLATION * before->high);
}

#define SYMPTOM_MEASURE(word)                                                                      \
    {                                                                                              \
        .name = #word, .evidence = EVIDENCE_VERBS | EVIDENCE_STIMULUS,                             \
        .invariants = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED, .state_bytes = 1,            \
        .end_trial = word##_end                                                                    \
    }

const struct measure measure_collapse = SYMPTOM_MEASURE(collapse);
const struct measure measure_unfairness = SYMPTOM_MEASURE(unfairness);
const struct measure measure_inflation = SYMPTOM_MEASURE(inflation);
