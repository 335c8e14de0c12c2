#include "analyzer/analysis.h"

#include <errno.h>
#include <stdlib.h>

#include "analyzer/measures/measure.h"
#include "analyzer/result/verdict.h"
#include "analyzer/trust/tally.h"

static const struct measure *const measures[] = {
#define X(name) &measure_##name,
    MEASURE_TABLE(X)
#undef X
};

struct slot {
    const struct measure *measure;
    void *state; /* NULL until its first trial */
    bool active; /* in this trial */
    bool asked;
    unsigned broken; /* in any of its trials */
};

struct analysis {
    struct source *source;
    struct result *result;
    struct slot slots[ARRAY_SIZE(measures) + 1]; /* the last has no measure */
    struct tally tally;
    unsigned broken;
    size_t trials;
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

    result_section(result, "testbed", text_json("%s", trial->testbed->name));
    result_section(result, "simulated", json_boolean(trial->testbed->kind == TESTBED_MODEL));
    result_section(result, "scenario", text_json("%s", scenario->name));
    result_section(result, "question", text_json("%s", scenario->question));
    result_section(result, "setup",
                   json_pack("{ss ss}", "scenario", member_text(trial->info, "scenario"), "testbed",
                             member_text(trial->info, "testbed")));
    for (size_t i = 0; i < scenario->measure_count; i++)
        if (!is_measure(scenario->measures[i]))
            result_warning(result, text_json("This version has no measure \"%s\", which the "
                                             "scenario names.",
                                             scenario->measures[i]));
}

static int begin_measure(struct slot *slot, const struct source_trial *trial)
{
    const struct measure *measure = slot->measure;
    bool named = trial->scenario && scenario_names(trial->scenario, measure->name);

    slot->active = (named || measure->always || !trial->scenario) &&
                   (trial->evidence & measure->evidence) == measure->evidence;
    if (!slot->active)
        return 0;
    slot->asked |= named;
    if (!slot->state && !(slot->state = calloc(1, measure->state_bytes)))
        return -ENOMEM;
    return measure->begin_trial ? measure->begin_trial(slot->state, trial) : 0;
}

static int begin_trial(struct analysis *analysis, const struct source_trial *trial)
{
    if (!analysis->trials++ && trial->scenario)
        describe_setup(analysis->result, trial);
    if (trial->plan && tally_begin(&analysis->tally, trial))
        return -ENOMEM;
    for (struct slot *slot = analysis->slots; slot->measure; slot++) {
        if (begin_measure(slot, trial))
            return -ENOMEM;
    }
    return 0;
}

static int feed(struct analysis *analysis, const struct source_trial *trial,
                const struct record *records, size_t count)
{
    if (trial->plan)
        tally_records(&analysis->tally, records, count);
    for (struct slot *slot = analysis->slots; slot->measure; slot++) {
        if (slot->active && slot->measure->records &&
            slot->measure->records(slot->state, trial, records, count))
            return -ENOMEM;
    }
    return 0;
}

static void hand_result_to(const struct slot *slot, struct result *result, unsigned broken)
{
    result->broken = broken;
    result->asked = slot->asked;
    result_rests_on(result, slot->measure->invariants);
}

static int end_trial(struct analysis *analysis, const struct source_trial *trial)
{
    struct result *result = analysis->result;
    json_t *rows = json_object_get(result->root, "invariants");
    unsigned broken = trial->plan ? invariants_judge_trial(&analysis->tally, rows) : 0;

    tally_end(&analysis->tally);
    analysis->broken |= broken;
    result_enter_trial(result, trial, broken);
    for (struct slot *slot = analysis->slots; slot->measure; slot++) {
        if (!slot->active)
            continue;
        slot->broken |= broken;
        hand_result_to(slot, result, broken);
        if (slot->measure->end_trial && slot->measure->end_trial(slot->state, trial, result))
            return -ENOMEM;
    }
    result_leave_trial(result);
    return 0;
}

static int run_trial(struct analysis *analysis, const struct source_trial *trial, struct error *err)
{
    struct source *source = analysis->source;
    const struct record *batch;
    ssize_t count = 0;
    int rc = begin_trial(analysis, trial);

    while (!rc && (count = source->ops->read(source, &batch, err)) > 0)
        rc = feed(analysis, trial, batch, (size_t)count);
    if (count < 0)
        return (int)count;
    if (rc || end_trial(analysis, trial))
        return error_set(err, -ENOMEM, "out of memory");
    return 0;
}

static void finish(struct analysis *analysis)
{
    const struct source *source = analysis->source;
    struct result *result = analysis->result;
    json_t *root = result->root;

    verdict_merge_trials(result);
    for (struct slot *slot = analysis->slots; slot->measure; slot++) {
        hand_result_to(slot, result, slot->broken);
        if (slot->state && slot->measure->finish)
            slot->measure->finish(slot->state, result);
    }
    if (strcmp(source->kind, "trace") == 0)
        analysis->broken |= invariants_judge_run(source->about, analysis->trials,
                                                 json_object_get(root, "invariants"));
    if (json_is_null(json_object_get(root, "testbed"))) {
        const char *testbed = member_text(source->about, "testbed");

        result_section(result, "testbed", json_string(*testbed ? testbed : source->kind));
    }
    result_section(result, "source", json_string(source->kind));
    result_section(result, "about", json_deep_copy(source->about));
    json_array_extend(json_object_get(root, "warnings"), source->warnings);
    verdict_find_departures(result);
    verdict_conclude(result, analysis->broken);
}

int analysis_run(struct source *source, struct result *result, struct error *err)
{
    struct analysis analysis = { .source = source, .result = result };
    const struct source_trial *trial;
    int rc;

    for (size_t i = 0; i < ARRAY_SIZE(measures); i++)
        analysis.slots[i].measure = measures[i];
    while ((rc = source->ops->next_trial(source, &trial, err)) > 0)
        if ((rc = run_trial(&analysis, trial, err)))
            break;
    if (!rc)
        finish(&analysis);
    tally_end(&analysis.tally);
    for (struct slot *slot = analysis.slots; slot->measure; slot++) {
        if (slot->state && slot->measure->close)
            slot->measure->close(slot->state);
        free(slot->state);
    }
    return rc;
}
