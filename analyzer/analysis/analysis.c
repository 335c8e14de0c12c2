#include "analyzer/analysis/analysis.h"

#include <errno.h>
#include <glib.h>

#include "analyzer/core/measure.h"
#include "analyzer/draft/sources.h"
#include "analyzer/measures/connections/runs.h"
#include "analyzer/measures/traffic/traffic.h"
#include "analyzer/spool/spill.h"
#include "analyzer/trust/trust.h"
#include "analyzer/verdict/verdict.h"

/* In the order in which they report: the first to offer a headline gets it. */
/* clang-format off */
#define MEASURE_TABLE(X) \
    X(workload) \
    X(cnp_probes) X(cnp_capacity) X(cnp_on_loss) X(cnp) X(spread) X(reach) X(mtu) X(quiet) \
    X(round_trip) X(ceiling) X(drain) X(reorder_window) X(repeat) \
    X(tester) X(classes) X(marking) X(buffer) X(sender_shares) X(class_shares) X(scheduler) \
    X(total_rate) X(xoff) X(pause_order) X(headroom) X(heeds_pause) X(lossless) \
    X(source_ports) X(queue) X(one_way) X(transit) X(rate_floor) X(cuts) X(recovery) \
    X(controller) X(unprovoked) X(ets_shares) X(goodput) X(victim) X(collapse) X(unfairness) X(inflation) X(slow) X(pausing) \
    X(layers) X(completions) X(qp_rates) X(nak_latency) X(nak_reaction) X(ack_timeout) \
    X(responder) X(requester) X(connections) X(passive) X(by_qp) \
    X(taps) X(throughput) X(packets) X(perftest) X(nics) X(extent)
/* clang-format on */
#define DECLARE(name) extern const struct measure measure_##name;
#define ADDRESS(name) &measure_##name,

MEASURE_TABLE(DECLARE)
static const struct measure *const measures[] = { MEASURE_TABLE(ADDRESS) };

struct running_measure {
    const struct measure *measure;
    void *state;                         /* NULL until its first trial */
    bool active;                         /* in this trial */
    const struct running_measure *owner; /* of the state that it reads in this trial */
    bool asked;
    bool deferred;          /* it reads the trial after the others, and only if they met trouble */
    enum obstacle obstacle; /* in this trial, if the scenario names the measure */
    unsigned broken;        /* in any of its trials */
};

struct analysis {
    struct source *source;
    struct result *result;
    struct capture_watch *watch;                               /* of a draft, or NULL */
    struct running_measure slots[ARRAY_SIZE(measures) + 1];    /* the last has no measure */
    struct running_measure *readers[ARRAY_SIZE(measures) + 1]; /* that are fed now; then NULL */
    struct trial_totals totals;
    struct hosts_summary hosts;
    unsigned broken;
};

const char *analysis_measure_name(size_t index)
{
    return index < ARRAY_SIZE(measures) ? measures[index]->name : NULL;
}

static bool scenario_names(const struct scenario *scenario, const char *name)
{
    for (size_t i = 0; i < scenario->measure_count; i++)
        if (strcmp(scenario->measures[i], name) == 0)
            return true;
    return false;
}

static bool is_measure(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(measures); i++)
        if (strcmp(measures[i]->name, name) == 0)
            return true;
    return false;
}

static void describe_setup(struct result *result, const struct source_trial *trial)
{
    const struct scenario *scenario = trial->scenario;

    result->testbed = textf("%s", trial->testbed->name);
    result->simulated = trial->testbed->kind == TESTBED_MODEL;
    result->twin_of = *trial->testbed->twin_of ? textf("%s", trial->testbed->twin_of) : NULL;
    result->scenario = textf("%s", scenario->name);
    result->question = textf("%s", scenario->question);
    result->scenario_text = textf("%s", trial->scenario_text ? trial->scenario_text : "");
    result->testbed_text = textf("%s", trial->testbed_text ? trial->testbed_text : "");
    for (size_t i = 0; i < scenario->measure_count; i++)
        if (!is_measure(scenario->measures[i]))
            result_undecided(result, textf("this version has no measure \"%s\", which the "
                                           "scenario names",
                                           scenario->measures[i]));
}

static bool is_live(const struct analysis *analysis)
{
    return strcmp(analysis->source->kind, "live") == 0;
}

/* A capture has no tester to judge, and a live source only a slice of a trial. */
static bool is_judged(const struct analysis *analysis, const struct source_trial *trial)
{
    return trial->plan && !is_live(analysis);
}

/* A search has gates of its own for the path. */
static bool runs_unnamed(const struct analysis *analysis, const struct measure *measure,
                         const struct source_trial *trial)
{
    if (measure->always || !trial->scenario)
        return true;
    return measure == &measure_passive && !run_is_search(analysis->result->run) &&
           !analysis->result->partial && run_provokes_nothing(trial);
}

static const struct running_measure *find_owner(const struct analysis *analysis,
                                                const struct running_measure *slot)
{
    for (const struct running_measure *other = analysis->slots; other < slot; other++)
        if (other->active && other->measure->shared && slot->measure->shared &&
            other->measure->records == slot->measure->records)
            return other;
    return slot;
}

static int begin_measure(const struct analysis *analysis, struct running_measure *slot,
                         const struct source_trial *trial)
{
    const struct measure *measure = slot->measure;
    bool named = trial->scenario && scenario_names(trial->scenario, measure->name);
    bool wanted =
        is_live(analysis) ? measure->live : named || runs_unnamed(analysis, measure, trial);
    enum obstacle obstacle = wanted ? obstacle_to(measure, trial) : OBSTACLE_NONE;

    slot->active = wanted && !obstacle;
    slot->deferred = slot->active && measure == &measure_passive && !named &&
                     analysis->source->ops->rewind && totals_would_show_trouble(trial);
    slot->obstacle = named ? obstacle : OBSTACLE_NONE;
    if (!slot->active)
        return 0;
    slot->asked |= named;
    if ((slot->owner = find_owner(analysis, slot)) != slot)
        return 0;
    if (measure->per_trial)
        g_clear_pointer(&slot->state, g_free);
    if (!slot->state)
        slot->state = g_malloc0(measure->state_bytes);
    if (measure->will_be_drawn && !analysis->result->undrawn)
        measure->will_be_drawn(slot->state);
    return measure->begin_trial ? measure->begin_trial(slot->state, trial) : 0;
}

static int begin_trial(struct analysis *analysis, const struct source_trial *trial)
{
    struct running_measure **reader = analysis->readers;
    int rc = 0;

    if (is_judged(analysis, trial))
        totals_begin(&analysis->totals, trial);
    for (struct running_measure *slot = analysis->slots; !rc && slot->measure; slot++) {
        rc = begin_measure(analysis, slot, trial);
        if (slot->active && slot->owner == slot && !slot->deferred && slot->measure->records)
            *reader++ = slot;
    }
    *reader = NULL;
    return rc;
}

static int feed(struct analysis *analysis, const struct source_trial *trial,
                const struct record *records, size_t count)
{
    int rc = 0;

    if (is_judged(analysis, trial))
        totals_add(&analysis->totals, records, count);
    if (analysis->watch)
        draft_take_records(analysis->watch, trial, records, count);
    for (struct running_measure *const *reader = analysis->readers; !rc && *reader; reader++)
        rc = (*reader)->measure->records((*reader)->state, trial, records, count);
    return rc;
}

static bool cnps_may_lag(const struct analysis *analysis)
{
    for (struct running_measure *const *reader = analysis->readers; *reader; reader++) {
        const struct measure *measure = (*reader)->measure;

        if (measure->needs_cnps_in_order ? measure->needs_cnps_in_order((*reader)->state)
                                         : !measure->always)
            return false;
    }
    return true;
}

/* Returns as source_ops.read does. A measure's failure is left in `rc`. */
static ssize_t read_trial(struct analysis *analysis, const struct source_trial *trial, int *rc,
                          struct error *err)
{
    struct source *source = analysis->source;
    const struct record *batch;
    ssize_t count = 0;

    source->cnps_may_lag = false;
    while (!*rc && (count = source->ops->read(source, &batch, err)) > 0) {
        *rc = feed(analysis, trial, batch, (size_t)count);
        source->cnps_may_lag = cnps_may_lag(analysis);
    }
    source->cnps_may_lag = false;
    for (struct running_measure *slot = analysis->slots; slot->measure; slot++) {
        if (!slot->deferred || *rc || count || trial->damage ||
            !(slot->active = totals_show_trouble(&analysis->totals)))
            continue;
        source->ops->rewind(source);
        while (!*rc && (count = source->ops->read(source, &batch, err)) > 0)
            *rc = slot->measure->records(slot->state, trial, batch, (size_t)count);
    }
    return count;
}

static void hand_result_to(const struct running_measure *slot, struct result *result,
                           unsigned broken)
{
    result->broken = broken;
    result->asked = slot->asked;
    result->needs = slot->measure->invariants;
    result_rests_on(result, slot->measure->invariants);
}

static int leave_trial(struct analysis *analysis)
{
    int rc = 0;

    for (struct running_measure *slot = analysis->slots; slot->measure; slot++) {
        int own =
            slot->state && slot->measure->leave_trial ? slot->measure->leave_trial(slot->state) : 0;

        rc = rc ? rc : own;
    }
    return rc;
}

static int end_trial(struct analysis *analysis, const struct source_trial *trial)
{
    struct result *result = analysis->result;
    bool judged = is_judged(analysis, trial);
    unsigned broken = judged ? trust_judge_trial(&analysis->totals, result) : 0;

    if (judged)
        hosts_add_stages(&analysis->hosts, trial, result);
    if (judged && !result->trouble && !trial->searched)
        result->trouble = run_trouble_text(&analysis->totals);
    analysis->broken |= broken;
    result_enter_trial(result, trial, broken);
    for (struct running_measure *slot = analysis->slots; slot->measure; slot++) {
        hand_result_to(slot, result, 0);
        obstacle_report(slot->obstacle, slot->measure, result);
        if (!slot->active)
            continue;
        slot->broken |= broken;
        hand_result_to(slot, result, broken);
        size_t charts = json_array_size(result->charts);
        int rc = slot->measure->end_trial
                     ? slot->measure->end_trial(slot->owner->state, trial, result)
                     : 0;

        if (rc)
            return rc;
        /* Among a search's many trials, only the charts that were asked for are worth a place. */
        if (!slot->asked && run_is_search(result->run))
            chart_keep(result, charts);
    }
    verdict_judge_trial(result);
    result_leave_trial(result);
    return leave_trial(analysis);
}

static void pass_over(struct analysis *analysis, const struct source_trial *trial)
{
    struct result *result = analysis->result;
    unsigned broken = trust_judge_void(trial, result);

    analysis->broken |= broken;
    result_enter_trial(result, trial, broken);
    result_leave_trial(result);
}

/* Damage shows only as the records are read, so the measures must forget what they have seen. */
static void abandon(struct analysis *analysis, const struct source_trial *trial)
{
    for (struct running_measure *slot = analysis->slots; slot->measure; slot++)
        slot->broken |= slot->active ? INVARIANT_RECORDS_INTACT : 0;
    leave_trial(analysis);
    pass_over(analysis, trial);
}

static int explain_failure(int rc, struct error *err)
{
    if (rc == -ENOMEM)
        return error_set(err, rc, "out of memory");
    return error_set(err, -ENOSPC,
                     "cannot keep a trial's packets in a temporary file in %s: %s; set TMPDIR to "
                     "another folder and analyze the run again",
                     spill_folder(), strerror(-rc));
}

static int run_trial(struct analysis *analysis, const struct source_trial *trial, struct error *err)
{
    if (!analysis->result->trials && trial->scenario)
        describe_setup(analysis->result, trial);
    hosts_add_trial(&analysis->hosts, trial, analysis->result);
    if (trial_is_void(trial)) {
        pass_over(analysis, trial);
        return 0;
    }
    int rc = begin_trial(analysis, trial);
    ssize_t count = read_trial(analysis, trial, &rc, err);

    if (count < 0)
        return (int)count;
    if (!rc && trial->damage)
        abandon(analysis, trial);
    else if (!rc)
        rc = end_trial(analysis, trial);
    return rc ? explain_failure(rc, err) : 0;
}

static void finish(struct analysis *analysis)
{
    const struct source *source = analysis->source;
    struct result *result = analysis->result;

    verdict_merge_trials(result);
    for (struct running_measure *slot = analysis->slots; slot->measure; slot++) {
        hand_result_to(slot, result, slot->broken);
        if (slot->state && slot->measure->finish)
            slot->measure->finish(slot->state, result);
    }
    if (strcmp(source->kind, "trace") == 0)
        analysis->broken |= trust_judge_run(source, result);
    if (strcmp(source->kind, "capture") == 0 &&
        !(result->frame_counts && result->frame_counts->roce))
        result_undecided(result, "the capture holds no RoCE frame that can be read");
    if (!result->testbed)
        result->testbed = *result->run->testbed ? result->run->testbed : source->kind;
    result->source = source->kind;
    result_section(result, "about", json_deep_copy(source->about));
    for (size_t i = 0; i < json_array_size(source->warnings); i++)
        text_list_add(&result->warnings,
                      textf("%s", json_string_value(json_array_get(source->warnings, i))));
    verdict_judge_run(result);
    verdict_conclude(result, analysis->broken);
}

int analysis_run(struct source *source, struct draft *draft, struct result *result,
                 struct error *err)
{
    struct analysis analysis = { .source = source,
                                 .result = result,
                                 .watch = draft ? draft_watch_capture(draft) : NULL };
    const struct source_trial *trial;
    int rc;

    for (size_t i = 0; i < ARRAY_SIZE(measures); i++)
        analysis.slots[i].measure = measures[i];
    result->run = run_facts_read(source, result->folder);
    while ((rc = source->ops->next_trial(source, &trial, err)) > 0) {
        rc = run_trial(&analysis, trial, err);
        trial_memory_release();
        if (rc)
            break;
    }
    if (!rc)
        finish(&analysis);
    if (!rc && analysis.watch)
        draft_finish_capture(analysis.watch);
    g_clear_pointer(&analysis.watch, draft_unwatch_capture);
    leave_trial(&analysis);
    for (struct running_measure *slot = analysis.slots; slot->measure; slot++) {
        if (slot->state && slot->measure->close)
            slot->measure->close(slot->state);
        g_free(slot->state);
    }
    return rc;
}
