/* Completion times of flows that are left alone, before and after others lose packets or join. */
#include <inttypes.h>

#include "analyzer/core/judged.h"
#include "analyzer/core/measure.h"
#include "analyzer/core/parameter_output.h"
#include "analyzer/stats/durations.h"

#define MESSAGES_MIN 8U
#define HARM_FACTOR 10 /* resends take some bandwidth from any neighbour, but never this much */

struct backlog {
    uint64_t messages;
    uint64_t since_ns; /* when the oldest began to wait, at the latest */
};

struct victim {
    bool spared[SCENARIO_GROUPS_MAX];
    bool by_rule; /* rather than by load */
    uint64_t onset_ns, tampered;
    uint32_t flow;
    struct backlog *backlogs;
    struct durations before, after;
};

/* When a group begins to trouble others: at its first rule, or else at its late start. */
static uint64_t group_onset_ns(const struct plan *plan, uint32_t group, bool *by_rule)
{
    uint64_t start_ns = plan->groups[group].conf.start_ns, onset_ns = TIME_NEVER;

    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count; rule++)
        if (plan_selects_group(plan, rule->group, group))
            onset_ns = min_u64(onset_ns, max_u64(rule->from_ns, start_ns));
    *by_rule = onset_ns != TIME_NEVER;
    return *by_rule || !start_ns ? onset_ns : start_ns;
}

static int victim_begin(void *state, const struct source_trial *trial)
{
    struct victim *victim = state;

    victim->onset_ns = TIME_NEVER;
    for (uint32_t g = 0; g < trial->plan->group_count; g++) {
        bool by_rule;
        uint64_t onset_ns = group_onset_ns(trial->plan, g, &by_rule);

        victim->spared[g] = onset_ns == TIME_NEVER;
        if (onset_ns < victim->onset_ns && !trial->plan->groups[g].conf.crowd) {
            victim->onset_ns = onset_ns;
            victim->by_rule = by_rule;
        }
    }
    victim->backlogs = TRIAL_ARRAY(struct backlog, trial->flow_count);
    return 0;
}

static void take_step(struct victim *victim, const struct record *step)
{
    struct backlog *backlog = &victim->backlogs[step->flow];

    victim->flow = step->flow;
    if (step->opcode == VERBS_POSTED && !backlog->messages++)
        backlog->since_ns = step->time_ns;
    if (step->opcode != VERBS_COMPLETED || !backlog->messages)
        return;
    backlog->messages--;
    backlog->since_ns = step->time_ns;
    durations_add(step->time_ns < victim->onset_ns ? &victim->before : &victim->after, step->aux);
}

static int victim_records(void *state, const struct source_trial *trial,
                          const struct record *records, size_t count)
{
    struct victim *victim = state;

    for (const struct record *record = records; record < records + count; record++) {
        if (!judged_record(trial, record))
            continue;
        victim->tampered += (record->flags & RECORD_INJECTED) != 0;
        if (record->kind == RECORD_VERBS && victim->spared[trial->plan->flows[record->flow].group])
            take_step(victim, record);
    }
    return 0;
}

/* The worst victim is the one that never completes, so its wait so far counts too. */
static void add_unfinished(struct victim *victim, const struct source_trial *trial)
{
    uint64_t end_ns = time_add(trial->stop_ns, trial->plan->linger_ns);

    for (size_t f = 0; trial->complete && f < trial->flow_count; f++)
        if (victim->backlogs[f].messages && victim->backlogs[f].since_ns < end_ns)
            durations_add(&victim->after, end_ns - victim->backlogs[f].since_ns);
}

/* Returns the median as a text. */
static const char *report_period(const struct durations *period, const char *name, json_t *chart,
                                 struct result *result)
{
    struct estimate median = histogram_percentile(&period->histogram, 0.5);

    result_figure(
        result,
        (struct topic){ textf("victim.p50_%s", name), "ns", "median completion time", NULL },
        median);
    result_figure(
        result,
        (struct topic){ textf("victim.p99_%s", name), "ns", "p99 of the completion time", NULL },
        histogram_percentile(&period->histogram, 0.99));
    chart_histogram(chart, name, &period->histogram);
    return quantity(median.value, "ns");
}

static void judge_isolation(const struct victim *victim, struct result *result)
{
    const char *device = channel_name(result->trial, 2 * (size_t)victim->flow + 1);
    struct topic topic = parameter_topic(RP_ISOLATES_LOSS, device);
    double usual_ns = histogram_percentile(&victim->before.histogram, 0.99).high;
    bool harmed = victim->after.running.mean > HARM_FACTOR * usual_ns;

    if (!victim->tampered) {
        result_undetermined(result, topic, "no rule acted on a neighbour's packet");
        return;
    }
    result_flag(result, topic, !harmed);
    if (harmed)
        result_finding(
            result,
            check_finding(RP_ISOLATES_LOSS, device,
                          textf("Its messages took at most %s (p99) before, and %s on "
                                "average once rules had acted on %" PRIu64 " packets of other QPs.",
                                quantity(usual_ns, "ns"),
                                quantity(victim->after.running.mean, "ns"), victim->tampered)));
}

static int victim_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct victim *victim = state;

    add_unfinished(victim, trial);
    if (victim->before.running.count < MESSAGES_MIN || !victim->after.running.count) {
        result_undetermined(result, (struct topic){ "victim.p50_after", "ns", NULL, NULL },
                            textf("it takes %u messages of an undisturbed flow before a rule "
                                  "or a later flow begins, and one after",
                                  MESSAGES_MIN));
        result_headline(result, "too few messages completed to compare their times");
        return 0;
    }
    json_t *chart =
        chart_add(result, "Completion times of the flows that were left alone",
                  "Before and after the others began to lose packets, or to send.",
                  (struct axis){ "time", "ns", true }, (struct axis){ "messages", "", false });
    const char *before = report_period(&victim->before, "before", chart, result);
    const char *after = report_period(&victim->after, "after", chart, result);

    if (victim->by_rule)
        judge_isolation(victim, result);
    result_headline(result,
                    textf("a message's median time goes from %s to %s %s", before, after,
                          victim->by_rule ? "while its neighbours lose packets" : "under load"));
    return 0;
}

const struct measure measure_victim = {
    .name = "victim",
    .evidence = EVIDENCE_VERBS | EVIDENCE_STIMULUS,
    .invariants = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED,
    .per_trial = true,
    .state_bytes = sizeof(struct victim),
    .begin_trial = victim_begin,
    .records = victim_records,
    .end_trial = victim_end,
};
