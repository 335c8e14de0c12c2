/* Whether an end-to-end trial shows a symptom, from what `goodput` and `victim` made of it. */
#include "analyzer/core/measure.h"
#include "analyzer/result/entry.h"
#include "common/plan/plan.h"

#define COLLAPSE_SHARE 0.7 /* of the egress; headers alone take up to a quarter at a small MTU */
#define FAIR_INDEX 0.95    /* Jain's; 25/25/50 gives 0.89 */
#define INFLATION 2

static const json_t *figure(const struct result *result, const char *key)
{
    return entry_of(result->scope, "measured", key);
}

static int report(struct result *result, struct topic topic, bool known, bool present)
{
    if (known)
        result_flag(result, topic, present);
    else
        result_undetermined(result, topic,
                            text_json("the figures that would show it were not measured"));
    return 0;
}

static int collapse_end(void *state, const struct source_trial *trial, struct result *result)
{
    const json_t *goodput = figure(result, "e2e.goodput");
    double egress_bps = (double)trial->testbed->link.rate_bps, offered_bps = 0;
    struct device_value declared;

    (void)state;
    if (declared_value(&trial->testbed->declared, "cp.rate", &declared))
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
                  entry_high(goodput) < COLLAPSE_SHARE * egress_bps ||
                      member_number(figure(result, "e2e.errors"), "value") > 0);
}

static int unfairness_end(void *state, const struct source_trial *trial, struct result *result)
{
    const json_t *index = figure(result, "e2e.jain_senders");

    (void)state;
    (void)trial;
    return report(
        result,
        (struct topic){ "symptom.unfairness", "", "equal senders get unequal shares", NULL }, index,
        entry_high(index) < FAIR_INDEX);
}

static int inflation_end(void *state, const struct source_trial *trial, struct result *result)
{
    const json_t *before = figure(result, "victim.p50_before"),
                 *after = figure(result, "victim.p50_after");

    (void)state;
    (void)trial;
    return report(result,
                  (struct topic){ "symptom.latency", "",
                                  "load in another class at least doubles a small message's time",
                                  NULL },
                  before && after, entry_low(after) > INFLATION * entry_high(before));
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
