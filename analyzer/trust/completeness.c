/* Whether each measure can read a trial, all input was judged, and the whole scenario ran. */
#include <inttypes.h>

#include "analyzer/trust/trust.h"
#include "common/plan/perftest.h"

enum obstacle obstacle_to(const struct measure *measure, const struct source_trial *trial)
{
    bool binned = trial->evidence & EVIDENCE_BINS;
    unsigned evidence = trial->evidence | (binned && measure->reads_bins ? EVIDENCE_FRAMES : 0);

    /* A rerun in summary mode only checks the trial before it, which had single packets. */
    if (measure->evidence & ~evidence)
        return binned && !trial->scenario->rerun ? OBSTACLE_ONLY_BINS : OBSTACLE_NO_EVIDENCE;
    if (trial->reports.link_changes && !measure->live && !measure->any_path)
        return OBSTACLE_PATH_CHANGED;
    if (measure->evidence & EVIDENCE_VERBS && trial->plan && perftest_has_client(trial->plan))
        return OBSTACLE_PERFTEST;
    return OBSTACLE_NONE;
}

void obstacle_report(enum obstacle obstacle, const struct measure *measure, struct result *result)
{
    struct topic topic = { measure->name, "", "a measure", NULL };

    if (obstacle == OBSTACLE_ONLY_BINS)
        result_undetermined(
            result, topic,
            "it needs single packets, and summary mode keeps only bins; set record to \"packets\"");
    else if (obstacle == OBSTACLE_PERFTEST)
        result_undetermined(result, topic,
                            "it needs each message's completion, which perftest does not tell; let "
                            "Anytest drive the NIC");
    else if (obstacle == OBSTACLE_PATH_CHANGED)
        result_undecided(result, textf("a link or a peer went down during the trial, and the "
                                       "measure \"%s\" needs a path that holds; run it again",
                                       measure->name));
}

/* Timed rules need no check here: loading refuses one that lies beyond the trial. */
static void judge_scenario(const struct source_trial *trial, struct result *result)
{
    const struct plan *plan = trial->plan;
    uint64_t steps = trial->counts[COUNTER_TX_STEPS];

    for (uint32_t i = 0; i < plan->rule_count; i++)
        if (!trial->reports.rule_reached[i] && !plan_rule_is_timed(&plan->rules[i]))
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
    uint64_t lost = trial->counts[COUNTER_RECORD_DROPS];

    (void)state;
    if (trial->unread)
        result_undecided(result, textf("%s", trial->unread));
    if (!trial->plan || trial->searched)
        return 0;
    /* A suite runs such a trial again. */
    if (lost && !trial->tags.test.set)
        result_undecided(result, textf("trial %u lacks %" PRIu64 " records, which found their "
                                       "ring full; raise tester.ring_records",
                                       trial->index, lost));
    if (trial->reports.lists_rules)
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
