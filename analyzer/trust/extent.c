/* Whether all of the input was judged, and all of the scenario took place. */
#include <inttypes.h>

#include "analyzer/core/measure.h"
#include "common/plan/plan.h"

/* Sets the place of each rule that some stage reached. False if the trace does not tell. */
static bool find_reached(const struct source_trial *trial, bool reached[SCENARIO_RULES_MAX])
{
    json_t *host, *stage, *rule;
    bool told = false;
    size_t h, s, r;

    json_array_foreach (json_object_get(trial->info, "hosts"), h, host)
        json_array_foreach (json_object_get(host, "stages"), s, stage) {
            json_t *rules = json_object_get(stage, "rules_reached");

            told |= rules != NULL;
            json_array_foreach (rules, r, rule)
                reached[(size_t)json_integer_value(rule) % SCENARIO_RULES_MAX] = true;
        }
    return told;
}

/* Loading has refused what could be known to lie beyond the trial, timed CNPs included. */
static void judge_scenario(const struct source_trial *trial, struct result *result)
{
    const struct plan *plan = trial->plan;
    uint64_t steps = member_count(trial->counters, "tx_steps");
    bool reached[SCENARIO_RULES_MAX] = { false };

    if (!find_reached(trial, reached))
        return;
    for (uint32_t i = 0; i < plan->rule_count; i++)
        if (!reached[i] && !plan_rule_is_timed(&plan->rules[i]))
            result_undecided(result, textf("rule %u of %s never acted: no packet that it "
                                           "selects came in trial %u; lengthen the trial, or "
                                           "change the rule",
                                           i + 1, trial->scenario->name, trial->index));
    if (steps < plan->step_count)
        result_undecided(result,
                         textf("only %" PRIu64 " of the %u steps in the sequence of %s "
                               "sent a packet in trial %u: it ended first, or a QP had "
                               "run out of window or messages",
                               steps, plan->step_count, trial->scenario->name, trial->index));
}

static int extent_end(void *state, const struct source_trial *trial, struct result *result)
{
    uint64_t lost = member_count(trial->counters, "record_drops");

    (void)state;
    if (trial->unread)
        result_undecided(result, textf("%s", trial->unread));
    if (!trial->plan || trial->searched)
        return 0;
    /* A suite runs such a trial again. */
    if (lost && !json_object_get(json_object_get(trial->info, "tags"), "test"))
        result_undecided(result, textf("trial %u lacks %" PRIu64 " records, which found their "
                                       "ring full; raise tester.ring_records",
                                       trial->index, lost));
    judge_scenario(trial, result);
    return 0;
}

const struct measure measure_extent = {
    .name = "extent",
    .always = true,
    .any_path = true,
    .state_bytes = 1,
    .end_trial = extent_end,
};
