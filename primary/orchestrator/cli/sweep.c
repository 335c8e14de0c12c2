/* anytest sweep: one scenario at every combination of some keys' values. */
#include <errno.h>

#include "common/config/vary.h"
#include "primary/orchestrator/cli/run_command.h"

#define SWEEP_FILE "sweep.json"
#define LABEL_MAX 128

struct varied_key {
    struct varied_key *next;
    struct vary_axis values;
};

struct sweep_job {
    const struct options *options;
    struct varied_key *axes;
    json_t *axes_json;
    size_t points;
};

/* The point's KEY=VALUE texts. The last key changes fastest. */
static struct text_list *sets_of(const struct sweep_job *sweep, size_t point)
{
    struct text_list *sets = NULL;
    size_t stride = sweep->points;

    EACH (axis, sweep->axes) {
        const struct vary_axis *values = &axis->values;

        stride /= values->count;
        text_list_add(&sets,
                      textf("%s=%s", values->key, values->texts[point / stride % values->count]));
    }
    return sets;
}

static bool is_secret(const char *set)
{
    size_t length = strcspn(set, ".[]= \t");

    return !strncmp(set, "model", length) || !strncmp(set, "lab", length);
}

/* A label goes into the trace, where a device's own settings must not. */
static const char *label_of(const struct sweep_job *sweep, size_t point, bool for_trace)
{
    const char *label = textf("point %zu", point + 1);

    EACH (set, sets_of(sweep, point))
        if (!for_trace ||
            (!is_secret(set->text) && strlen(label) + strlen(set->text) + 2 < LABEL_MAX))
            label = textf("%s, %s", label, set->text);
    return label;
}

static int load_point(const struct sweep_job *sweep, size_t point, struct config *config,
                      struct error *err)
{
    return run_load(sweep->options, sweep->options->operands[0], sets_of(sweep, point), config,
                    err);
}

static int perform(struct experiment *experiment, void *context, struct error *err)
{
    const struct sweep_job *sweep = context;
    int rc = experiment_store(experiment, SWEEP_FILE, sweep->axes_json, err);

    json_object_set_new(experiment->journal.meta.run, "points",
                        json_integer((json_int_t)sweep->points));
    for (uint32_t point = 0; !rc && point < sweep->points; point++) {
        struct config config FREED_ON_RETURN = { 0 };

        if (!(rc = load_point(sweep, point, &config, err)))
            rc = run_next_trial(experiment, &config, label_of(sweep, point, true),
                                &(struct trial_tags){ .point = { true, point } }, err);
    }
    return rc ? rc : journal_write(&experiment->journal, err);
}

static int add_axis(struct sweep_job *sweep, const char *argument, struct error *err)
{
    struct vary_axis values;

    if (vary_parse(argument, &values, err))
        return -EINVAL;
    if (FIND(other, sweep->axes, text_is(other->values.key, values.key)))
        return error_set(err, -EINVAL, "--vary names %s twice; list all its values in one",
                         values.key);
    APPEND(sweep->axes, (struct varied_key){ .values = values });
    json_array_append(sweep->axes_json, values.json);
    sweep->points *= values.count;
    if (sweep->points > VARY_POINTS_MAX)
        return error_set(err, -E2BIG,
                         "these keys make at least %zu points, over the limit of %d; give fewer "
                         "values, or make several sweeps",
                         sweep->points, VARY_POINTS_MAX);
    return 0;
}

/* The first point that it loads becomes `first`. */
static int check_point(const struct sweep_job *sweep, size_t point, struct config *first,
                       bool describe, struct error *err)
{
    struct config later FREED_ON_RETURN = { 0 };
    struct config *config = first->scenario.flow_count ? &later : first;
    int rc = load_point(sweep, point, config, err);

    if (describe)
        printf("%sOf %zu: %s\n", point ? "\n" : "", sweep->points, label_of(sweep, point, false));
    if (!rc && config->testbed.kind != first->testbed.kind)
        rc = error_set(err, -EINVAL, "a sweep stays on one kind of testbed; make two");
    if (!rc && sweep->options->attach && !experiment_same_layout(config, first))
        rc = error_set(err, -EINVAL,
                       "this key needs a new pipeline for each value; leave out --attach");
    if (rc || (rc = run_check(config, describe, err)))
        error_prefix(err, "%.300s", label_of(sweep, point, false));
    return rc;
}

static int run_sweep(const struct options *options, struct error *err)
{
    struct sweep_job sweep = { options, .axes_json = arena_json(json_array()), .points = 1 };
    struct config first FREED_ON_RETURN = { 0 };
    int rc = 0;

    if (!options->operands[0])
        return error_set(err, EXIT_USAGE,
                         "sweep needs a scenario; `anytest list` shows the shipped ones");
    if (!options->varies.count)
        return error_set(err, EXIT_USAGE, "sweep needs --vary KEY=A,B,C or --vary KEY=FROM..TO");
    for (size_t i = 0; !rc && i < options->varies.count; i++)
        rc = add_axis(&sweep, options->varies.values[i], err);
    for (size_t i = 0; !rc && i < sweep.points; i++)
        rc = check_point(&sweep, i, &first, false, err);
    for (size_t i = 0; !rc && options->dry_run && i < sweep.points; i++)
        rc = check_point(&sweep, i, &first, true, err);
    if (rc || options->dry_run)
        return rc ? EXIT_USAGE : EXIT_CLEAN;

    struct run_job job = {
        "sweep",           first.scenario.name,
        perform,           &sweep,
        .resumable = true, .input = arena_json(json_pack("{sO}", "--vary", sweep.axes_json))
    };

    return run_command(&job, options, &first, err);
}

static const struct option_row rows[] = {
    ROW_VARY, ROW_TESTBED, ROWS_OF_A_RUN, ROW_RESUME, { 0 },
};

const struct command command_sweep = {
    "sweep",
    "SCENARIO --vary K=V,..",
    "run a scenario at many values of some keys",
    "Runs one trial for each combination of the values, at most 500, and writes a table, charts\n"
    "and sweep.csv. Values are a list (flows.qps=1,4,16) or a range (2us..8us), which may have a\n"
    "step (10%..90%:20%) or a factor (1..256:x4).\n",
    rows,
    .operands_max = 1,
    .loads_scenarios = true,
    .run = run_sweep
};
