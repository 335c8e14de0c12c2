#include "analyzer/measures/host/patterns.h"

/* Causes come before what they can bring about. */
static const struct pattern {
    const char *key, *help;
    struct pattern_match (*match)(const struct worker_group *all, const struct worker_group *group);
    unsigned invariants;
    bool compares_two_groups;
} patterns[] = {
    { "host.contention", "the post call grows with the number of workers", match_contention, 0,
      true },
    { "host.long_tail", "a closed loop loses throughput that an open one keeps", match_tail,
      INVARIANT_NO_PAUSE | INVARIANT_NO_STALL, true },
    { "host.slow_completion", "completion dominates while the wire is quick", match_completion,
      INVARIANT_NO_PAUSE | INVARIANT_NO_STALL, false },
    { "host.queue_wait", "queue wait dominates in an open loop", match_queue_wait,
      INVARIANT_NO_PAUSE | INVARIANT_NO_STALL, false },
    { "host.batching_futile", "throughput falls short, and larger batches do not help",
      match_batching, INVARIANT_NO_PAUSE | INVARIANT_NO_STALL, true },
};

static void report_finding(struct result *result, const struct pattern *pattern,
                           const struct worker_group *group, struct pattern_match match)
{
    result_finding(result, (struct finding){ .role = ROLE_HOST,
                                             .device = group->device,
                                             .key = pattern->key,
                                             .summary = match.summary,
                                             .evidence = match.evidence,
                                             .remedy = match.remedy,
                                             .layer = layer_names[match.layer].key });
}

/* Returns the gravest match of any group. */
static struct pattern_match judge(const struct pattern *pattern, const struct worker_group *all,
                                  struct result *result)
{
    struct topic topic = { pattern->key, "", pattern->help, NULL };
    struct pattern_match gravest = NO_TEST;
    bool trusted = result_rests_on(result, INVARIANTS_LAYERS | pattern->invariants);

    EACH (group, all) {
        struct pattern_match match = pattern->match(all, group);

        if (match.outcome == MATCH_SHOWN)
            report_finding(result, pattern, group, match);
        if (match.outcome > gravest.outcome) {
            gravest = match;
            topic.device = group->device;
        }
    }
    if (gravest.outcome == MATCH_IN_DOUBT)
        result_undetermined(result, topic, gravest.doubt);
    else if (gravest.outcome != MATCH_NO_TEST)
        result_flag(result, topic, gravest.outcome == MATCH_SHOWN);
    return trusted ? gravest : IN_DOUBT("an invariant did not hold");
}

void patterns_judge(const struct worker_group *all, struct result *result)
{
    struct topic topic = { "host.conclusive", "",
                           "every pattern that these flows can show was found or ruled out", NULL };
    const char *doubt = NULL;
    bool shown = false;

    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
        struct pattern_match match = judge(&patterns[i], all, result);

        shown |= match.outcome == MATCH_SHOWN;
        doubt = doubt ? doubt : match.doubt;
    }
    if (FIND(group, all, group->failed))
        doubt = "requests completed with errors";
    result_rests_on(result, INVARIANTS_LAYERS);
    if (doubt && !shown)
        result_undetermined(result, topic, doubt);
    else
        result_flag(result, topic, true);
}

/* Whether two groups differ in just those settings; with 0, whether two are alike. */
static bool any_two(const struct worker_group *all, unsigned varied)
{
    return FIND(
        a, all,
        FIND(b, a->next, differ_only_in(a, b, varied) && (!varied || !differ_only_in(a, b, 0))));
}

/*
 * A sweep may also vary what no group shows, such as the link or the model. It runs every
 * combination, so the first point to change such a setting looks just like the first of all.
 */
void patterns_compare_points(const struct worker_group *all, struct result *result)
{
    if (!any_two(all, VARY_WORKERS | VARY_BATCHING | VARY_LOOP))
        return;
    if (any_two(all, 0)) {
        result_warning(result, "The points were not compared for contention, batching "
                               "or a long tail, because the sweep varies more than the "
                               "workload. Sweep the other setting separately.");
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
        if (patterns[i].compares_two_groups)
            judge(&patterns[i], all, result);
}

const char *patterns_key(size_t index)
{
    return index < ARRAY_SIZE(patterns) ? patterns[index].key : NULL;
}
