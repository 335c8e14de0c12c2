/* anytest sweep: one scenario at every combination of some keys' values. */
#include <errno.h>
#include <stdlib.h>

#include "common/config/vary.h"
#include "common/util/member.h"
#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/drive.h"
#include "primary/orchestrator/run/analysis.h"

#define SWEEP_FILE "sweep.json"

struct sweep {
    const struct options *options;
    json_t *axes; /* of vary_parse() */
    size_t points;
    struct config first;
};

/* The point's KEY=VALUE texts. The last key changes fastest. */
static json_t *sets_of(const struct sweep *sweep, size_t point)
{
    json_t *sets = json_array();

    for (size_t i = json_array_size(sweep->axes); i-- > 0;) {
        const json_t *axis = json_array_get(sweep->axes, i);
        const json_t *texts = json_object_get(axis, "texts");
        const json_t *text = json_array_get(texts, point % json_array_size(texts));

        json_array_insert_new(
            sets, 0, json_sprintf("%s=%s", member_text(axis, "key"), json_string_value(text)));
        point /= json_array_size(texts);
    }
    return sets;
}

static bool is_secret(const char *set)
{
    size_t length = strcspn(set, ".[]= \t");

    return !strncmp(set, "model", length) || !strncmp(set, "lab", length);
}

/* A label goes into the trace, where a device's own settings must not. */
static struct error describe(const json_t *sets, size_t point, bool for_trace)
{
    struct error text;
    const json_t *set;
    size_t i;

    error_format(&text, "point %zu", point + 1);
    json_array_foreach (sets, i, set)
        if (!for_trace || (!is_secret(json_string_value(set)) &&
                           strlen(text.text) + json_string_length(set) + 2 < SEARCH_PURPOSE_MAX))
            error_format(&text, "%s, %s", text.text, json_string_value(set));
    return text;
}

static void search_sweep(struct search *search)
{
    const struct sweep *sweep = search->context;
    size_t point = json_array_size(search->results);

    /* No point depends on another's result, so there is nothing to replay. */
    search->replayed = point;
    if (point == sweep->points)
        return;
    search->sets = sets_of(sweep, point);
    search_tag(search, "point", json_integer((json_int_t)point));
    search_run(search, sweep->options->operand, "%s", describe(search->sets, point, true).text);
}

static int perform(struct experiment *experiment, const void *context, struct error *err)
{
    const struct sweep *sweep = context;
    struct drive drive = { .options = sweep->options,
                           .testbed = &sweep->first.testbed,
                           .search = search_sweep,
                           .context = sweep,
                           .steps_max = sweep->points,
                           .needs_no_results = true,
                           .varies_testbed = true };
    int rc = experiment_store(experiment, SWEEP_FILE, sweep->axes, err);

    json_object_set_new(experiment->journal.meta.run, "points",
                        json_integer((json_int_t)sweep->points));
    return rc ? rc : drive_run(experiment, &drive, err);
}

static int add_axis(struct sweep *sweep, const char *argument, struct error *err)
{
    struct vary_axis parsed;
    size_t i;
    int rc = vary_parse(argument, &parsed, err);

    if (rc)
        return rc;
    json_t *axis = json_incref(parsed.json), *other;

    json_array_foreach (sweep->axes, i, other)
        if (member_is(other, "key", member_text(axis, "key")))
            rc = error_set(err, -EINVAL, "--vary names %s twice; list all its values in one",
                           member_text(axis, "key"));
    sweep->points *= json_array_size(json_object_get(axis, "texts"));
    json_array_append_new(sweep->axes, axis);
    if (!rc && sweep->points > VARY_POINTS_MAX)
        return error_set(err, -E2BIG,
                         "these keys make at least %zu points, over the limit of %d; give fewer "
                         "values, or make several sweeps",
                         sweep->points, VARY_POINTS_MAX);
    return rc;
}

static int check_like_first(const struct sweep *sweep, const struct config *config,
                            struct error *err)
{
    if (config->testbed.kind != sweep->first.testbed.kind)
        return error_set(err, -EINVAL, "a sweep stays on one kind of testbed; make two");
    if (sweep->options->attach && !experiment_same_layout(config, &sweep->first))
        return error_set(err, -EINVAL,
                         "this key needs a new pipeline for each value; leave out --attach");
    return 0;
}

static int check_point(struct sweep *sweep, size_t point, const char *const *measures,
                       bool describes, struct error *err)
{
    const struct options *options = sweep->options;
    json_t *sets = sets_of(sweep, point);
    struct error name = describe(sets, point, false);
    struct config config;
    int rc = conduct_load(options, options->operand, sets, measures, &config, err);

    if (!rc && !sweep->first.scenario.flow_count)
        rc = conduct_load(options, options->operand, sets, measures, &sweep->first, err);
    json_decref(sets);
    if (describes)
        printf("%sOf %zu: %s\n", point ? "\n" : "", sweep->points, name.text);
    if (!rc && !(rc = check_like_first(sweep, &config, err)))
        rc = conduct_check(&config, describes, err);
    config_free(&config);
    if (rc)
        error_prefix(err, "%.300s", name.text);
    return rc;
}

static int prepare(struct sweep *sweep, const char *const *measures, struct error *err)
{
    const struct options *options = sweep->options;
    int rc = 0;

    if (!options->operand)
        return error_set(err, -EINVAL,
                         "sweep needs a scenario; `anytest list` shows the shipped ones");
    if (!options->vary_count)
        return error_set(err, -EINVAL, "sweep needs --vary KEY=A,B,C or --vary KEY=FROM..TO");
    for (size_t i = 0; !rc && i < options->vary_count; i++)
        rc = add_axis(sweep, options->varies[i], err);
    for (size_t i = 0; !rc && i < sweep->points; i++)
        rc = check_point(sweep, i, measures, false, err);
    for (size_t i = 0; !rc && options->dry_run && i < sweep->points; i++)
        rc = check_point(sweep, i, measures, true, err);
    return rc;
}

static int sweep_checked(const struct options *options, struct error *err)
{
    struct sweep sweep = { .options = options, .points = 1 };
    const char **measures;

    if (analysis_measures(&measures, err))
        return EXIT_NO_VERDICT;
    sweep.axes = json_array();
    int status = prepare(&sweep, measures, err) ? EXIT_USAGE : EXIT_CLEAN;

    free(measures);
    if (status == EXIT_CLEAN && !options->dry_run) {
        json_t *input = json_pack("{sO}", "--vary", sweep.axes);

        status =
            conduct_on(&(struct programme){ "sweep", sweep.first.scenario.name, perform, &sweep },
                       options, &sweep.first, input, err);
        json_decref(input);
    }
    config_free(&sweep.first);
    json_decref(sweep.axes);
    return status;
}

int command_sweep(int argc, char **argv, struct error *err)
{
    struct options options;
    int status =
        options_parse(argc, argv, &options, err) ? EXIT_USAGE : sweep_checked(&options, err);

    options_free(&options);
    return status;
}
