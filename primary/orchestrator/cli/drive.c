#include "primary/orchestrator/cli/drive.h"

#include <errno.h>

#include "common/config/units.h"
#include "primary/orchestrator/run/analysis.h"
#include "primary/orchestrator/run/resume.h"
#include "primary/orchestrator/search/scale.h"
#include "primary/orchestrator/system/progress.h"

/* What the steps so far gave, and the first trial of each. */
struct history {
    json_t *results, *first_trials;
};

int drive_load_testbed(const struct options *options, struct config *config, struct error *err)
{
    return conduct_load(options, "np/cnp-line-rate", NULL, NULL, config, err);
}

/* search_close() is due. */
static void replay(const struct drive *drive, const json_t *results, struct search *search)
{
    struct testbed blind = *drive->testbed;

    blind.declared = (struct declared){ 0 };
    *search = (struct search){ .testbed = &blind, .results = results, .context = drive->context };
    drive->search(search);
    search->testbed = NULL;
}

static int check_trial(const struct drive *drive, const struct search *search,
                       struct config *config, bool describe, struct error *err)
{
    int rc = scale_apply(&config->scenario, search->scale, err);

    if (!rc && drive->longest_ns && config->scenario.duration_ns > drive->longest_ns)
        return error_set(err, -EINVAL, "it would last longer than this command's trials may");
    return rc ? rc : conduct_check(config, describe, err);
}

/* The result of the step that has just been taken, with those that it pools. */
static int analyze_step(struct experiment *experiment, const struct search *search,
                        struct history *history, struct error *err)
{
    size_t from = json_array_size(history->results) - search->pooled;
    size_t first = (size_t)json_integer_value(json_array_get(history->first_trials, from));
    json_t *result = NULL;

    if (first >= experiment_trial_count(experiment))
        return json_array_append_new(history->results, json_object());

    int rc = analysis_result(experiment, first, &result, err);

    /* Every step's result is kept, so those members go that grow with the whole run. */
    json_object_del(result, "about");
    json_object_del(result, "tests");
    json_object_del(result, "coverage");
    return rc ? rc : json_array_append_new(history->results, result);
}

static int run_trial(struct experiment *experiment, const struct drive *drive,
                     const struct search *search, const struct config *config, struct error *err)
{
    char label[sizeof(search->purpose) + 32];
    int rc;

    if (experiment->pending)
        return resume_replay(experiment, config, search->purpose, err);
    if ((!experiment->fleet.count ||
         (drive->varies_testbed && !experiment_suits(experiment, config))) &&
        (rc = experiment_start(experiment, config, err)))
        return rc;
    snprintf(label, sizeof(label), "%zu: %s", experiment_trial_count(experiment), search->purpose);
    progress_step(label);
    experiment->journal.tags = search->tags;
    rc = experiment_trial(experiment, config, search->purpose, err);
    experiment->journal.tags = NULL;
    return rc;
}

static int take_step(struct experiment *experiment, const struct drive *drive,
                     const struct search *search, struct history *history, struct error *err)
{
    struct config config;
    struct error refusal;

    json_array_append_new(history->first_trials,
                          json_integer((json_int_t)experiment_trial_count(experiment)));
    if (!*search->scenario)
        return analyze_step(experiment, search, history, err);

    int rc = conduct_load(drive->options, search->scenario, search->sets, NULL, &config, err);

    if (rc)
        return rc;
    if (check_trial(drive, search, &config, false, &refusal)) {
        error_prefix(&refusal, "%s", search->purpose);
        journal_list(&experiment->journal, "skipped", refusal.text);
        rc = json_array_append_new(history->results, json_object());
    } else if (!(rc = run_trial(experiment, drive, search, &config, err))) {
        rc = drive->needs_no_results ? json_array_append_new(history->results, json_object())
                                     : analyze_step(experiment, search, history, err);
    }
    config_free(&config);
    return rc;
}

int drive_run(struct experiment *experiment, const struct drive *drive, struct error *err)
{
    struct history history = { json_array(), json_array() };
    bool over = false;
    int rc = 0;

    while (!rc && !over) {
        struct search search;

        replay(drive, history.results, &search);
        over = !search.scenario || json_array_size(history.results) == drive->steps_max;
        if (!over)
            rc = take_step(experiment, drive, &search, &history, err);
        else if (search.scenario)
            journal_list(&experiment->journal, "skipped",
                         "further trials: the search reached its limit on their number");
        search_close(&search);
    }
    json_decref(history.results);
    json_decref(history.first_trials);
    return rc ? rc : journal_write(&experiment->journal, err);
}

int drive_check_first(const struct drive *drive, bool describe, struct error *err)
{
    struct search search;
    struct config config;
    int rc;

    replay(drive, NULL, &search);
    if (!search.scenario) {
        rc = error_set(err, 0, "testbed %s has no device for it", drive->testbed->name);
    } else if (!(rc = conduct_load(drive->options, search.scenario, search.sets, NULL, &config,
                                   err))) {
        rc = !check_trial(drive, &search, &config, describe, err);
        config_free(&config);
    }
    search_close(&search);
    return rc;
}

void drive_describe_bounds(const struct testbed *testbed, size_t trials)
{
    uint64_t limit_bps = testbed->limits.rate_bps;
    char rate[UNITS_TEXT_MAX], duration[UNITS_TEXT_MAX];

    printf(
        "\nUp to %zu further trials are chosen from what the first ones show. They may use every "
        "port,\naddress and class of the testbed; none exceeds %s from one port or NIC, or %s.\n",
        trials, units_format(UNITS_RATE, limit_bps ? limit_bps : testbed->link.rate_bps, rate),
        units_format(UNITS_TIME, search_longest_ns(testbed), duration));
}
