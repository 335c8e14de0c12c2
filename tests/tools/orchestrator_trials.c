/*
 * orchestrator_trials FOLDER SCENARIO KEY=VALUE...
 * One trial for each setting, all on one pipeline of the model; prints each one's result as a line.
 */
#include <stdio.h>

#include "primary/orchestrator/run/analysis.h"
#include "primary/orchestrator/run/experiment.h"
#include "primary/orchestrator/system/signals.h"

static int load(const char *scenario, const char *set, struct config *config, struct error *err)
{
    struct config_request request = {
        .scenario.file = scenario, .testbed.file = "model", .sets = &set, .set_count = set != NULL
    };

    return config_load(&request, config, err);
}

static int try_setting(struct experiment *experiment, const char *scenario, const char *set,
                       struct error *err)
{
    size_t index = experiment_trial_count(experiment);
    struct config config;
    json_t *result;
    int rc = load(scenario, set, &config, err);

    if (rc)
        return rc;
    rc = experiment_trial(experiment, &config, scenario, err);
    config_free(&config);
    if (rc || (rc = analysis_result(experiment, index, &result, err)))
        return rc;
    json_dumpf(result, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(result);
    return 0;
}

static int try_settings(int argc, char **argv, const struct config *config, struct error *err)
{
    struct experiment_spec spec = { .command = "trials", .title = argv[2], .folder = argv[1] };
    struct experiment experiment;
    int rc = experiment_open(&experiment, &spec, config, err);

    if (rc)
        return rc;
    rc = experiment_start(&experiment, config, err);
    for (int i = 3; !rc && i < argc; i++)
        rc = try_setting(&experiment, argv[2], argv[i], err);
    rc = experiment_stop(&experiment, rc, err);
    experiment_close(&experiment);
    return rc;
}

int main(int argc, char **argv)
{
    struct error err = { "usage: orchestrator_trials FOLDER SCENARIO KEY=VALUE..." };
    struct config config;
    int rc = argc < 3 ? -1 : load(argv[2], NULL, &config, &err);

    signals_catch();
    if (!rc) {
        rc = try_settings(argc, argv, &config, &err);
        config_free(&config);
    }
    if (rc)
        fprintf(stderr, "%s\n", err.text);
    return rc ? EXIT_NO_VERDICT : EXIT_CLEAN;
}
