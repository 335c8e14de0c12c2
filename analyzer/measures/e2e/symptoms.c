#include "analyzer/measures/e2e/symptoms.h"

#include "analyzer/core/measure.h"

#define COLLAPSE_SHARE 0.7 /* headers alone take up to a quarter at a small MTU */
#define FAIR_INDEX 0.95    /* Jain's; 25/25/50 gives 0.89 */
#define INFLATION 2
#define HEADER_BYTES 82 /* of a packet on the wire */
#define SLOW_SHARE 0.75 /* of the rate on the wire */

static int report(struct result *result, enum symptom_id id, const char *help, bool known,
                  bool present)
{
    struct topic topic = { symptoms[id].key, "", help, NULL };

    if (!known)
        result_undetermined(result, topic, "the figures that would show it were not measured");
    /* The headline speaks of the first trial, and a symptom goes before its figures. */
    else if (result_flag(result, topic, present)->value.number != 0 &&
             result->current == result->trials)
        result->headline =
            text_join(textf("%s appeared", symptoms[id].name), ": ", result->headline);
    return 0;
}

bool trial_falls_short(const struct trial_result *trial, enum symptom_id symptom,
                       double possible_bps)
{
    const struct measurement *goodput = measurement_known(trial->measurements, "e2e.goodput");
    const struct measurement *errors = measurement_known(trial->measurements, "e2e.errors");
    double mtu_bytes = trial->size.mtu_bytes;
    double share = symptom == SYMPTOM_SLOW ? SLOW_SHARE * mtu_bytes / (mtu_bytes + HEADER_BYTES)
                                           : COLLAPSE_SHARE;

    return (goodput && goodput->high < share * possible_bps) ||
           (errors && errors->value.number > 0);
}

static int report_shortfall(const struct source_trial *trial, enum symptom_id id, const char *help,
                            struct result *result)
{
    const struct plan *plan = trial->plan;
    double offered_bps = 0;

    /* Senders that are held to a light load, as by limits.rate, cannot fill the link. */
    for (uint32_t g = 0; g < plan->group_count; g++)
        offered_bps +=
            plan_requested_bytes(plan, g, plan->duration_ns) * 8e9 / (double)plan->duration_ns;
    return report(result, id, help, measurement_known(result->current->measurements, "e2e.goodput"),
                  trial_falls_short(result->current, id,
                                    fmin((double)trial->testbed->link.rate_bps, offered_bps)));
}

static int collapse_end(void *state, const struct source_trial *trial, struct result *result)
{
    (void)state;
    return report_shortfall(trial, SYMPTOM_COLLAPSE,
                            "under incast, QPs fail or the link stays far from full", result);
}

static int slow_end(void *state, const struct source_trial *trial, struct result *result)
{
    (void)state;
    return report_shortfall(trial, SYMPTOM_SLOW,
                            "one sender alone gets far less than the link's rate", result);
}

static int unfairness_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct measurement *index =
        measurement_known(result->current->measurements, "e2e.jain_senders");

    (void)state;
    (void)trial;
    return report(result, SYMPTOM_UNFAIRNESS, "equal senders get unequal shares", index,
                  index && index->high < FAIR_INDEX);
}

static int inflation_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct measurement *figures = result->current->measurements;
    const struct measurement *before = measurement_known(figures, "victim.p50_before");
    const struct measurement *after = measurement_known(figures, "victim.p50_after");

    (void)state;
    (void)trial;
    return report(result, SYMPTOM_LATENCY,
                  "load in another class at least doubles a small message's time", before && after,
                  before && after && after->low > INFLATION * before->high);
}

#define SYMPTOM_MEASURE(word)                                                                      \
    {                                                                                              \
        .name = #word, .evidence = EVIDENCE_VERBS | EVIDENCE_STIMULUS,                             \
        .invariants = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED, .state_bytes = 1,            \
        .end_trial = word##_end                                                                    \
    }

const struct measure measure_collapse = SYMPTOM_MEASURE(collapse);
const struct measure measure_unfairness = SYMPTOM_MEASURE(unfairness);
const struct measure measure_slow = SYMPTOM_MEASURE(slow);
const struct measure measure_inflation = SYMPTOM_MEASURE(inflation);
