/* anytest run: one trial of one scenario. */
#include <errno.h>
#include <stdlib.h>

#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/dry_run.h"
#include "primary/orchestrator/cli/options.h"
#include "primary/orchestrator/experiment/analysis.h"
#include "primary/orchestrator/experiment/experiment.h"
#include "primary/orchestrator/system/signals.h"

#define DEFAULT_TESTBED "model"

/* Analyzes whatever was recorded. `outcome` and `err` are those of experiment_stop(). */
static int conclude(const struct experiment *experiment, int outcome, struct error *err)
{
    bool failed = outcome && outcome != -EINTR;
    int status = -EINTR;
    struct error unanalyzed = { "interrupted" };

    if (!experiment_trial_count(experiment)) {
        if (!failed)
            return error_set(err, EXIT_NO_VERDICT, "interrupted before any traffic was sent");
        return error_set(err, EXIT_NO_VERDICT, "%s\nThe logs are in %s/logs", err->text,
                         experiment->folder);
    }
    if (signals_count() < 2)
        status = analysis_report(experiment->folder, &unanalyzed);
    if (failed)
        return error_set(err, EXIT_NO_VERDICT, "%s\nThe trace and the logs are in %s", err->text,
                         experiment->folder);
    if (status < 0)
        return error_set(err, EXIT_NO_VERDICT, "%s; `anytest analyze` can read the trace in %s",
                         unanalyzed.text, experiment->folder);
    err->text[0] = '\0';
    /* The user's input was sound, so a trace that the analyzer refuses is not bad usage. */
    return status == EXIT_USAGE ? EXIT_NO_VERDICT : status;
}

static int run_experiment(const struct options *options, const struct config *config,
                          struct error *err)
{
    struct experiment_spec spec = {
        .command = "run",
        .title = config->scenario.name,
        .folder = options->folder,
        .name = options->name,
    };
    struct experiment experiment;

    signals_catch();
    if (experiment_open(&experiment, &spec, config, err))
        return EXIT_USAGE;
    int rc = experiment_start(&experiment, config, err);

    if (!rc)
        rc = experiment_trial(&experiment, config, config->scenario.name, err);
    int status = conclude(&experiment, experiment_stop(&experiment, rc, err), err);

    experiment_close(&experiment);
    return status;
}

static int check_plan(const struct options *options, const struct config *config, struct error *err)
{
    struct plan *plan = calloc(1, sizeof(*plan));

    if (!plan)
        return error_set(err, -ENOMEM, "out of memory");
    int rc = plan_compile(&config->scenario, &config->testbed, 0, plan, err);

    if (!rc && options->dry_run)
        dry_run_print(stdout, config, plan);
    free(plan);
    return rc;
}

static int run_checked(const struct options *options, struct error *err)
{
    struct config_request request = {
        .scenario.file = options->operand,
        .testbed.file = options->testbed ? options->testbed : DEFAULT_TESTBED,
        .sets = options->sets,
        .set_count = options->set_count,
    };
    const char **measures;
    struct config config;

    if (analysis_measures(&measures, err))
        return EXIT_NO_VERDICT;
    request.known_measures = measures;
    int rc = config_load(&request, &config, err);

    free(measures);
    if (rc)
        return EXIT_USAGE;
    int status = check_plan(options, &config, err) ? EXIT_USAGE : EXIT_CLEAN;

    if (status == EXIT_CLEAN && !options->dry_run)
        status = run_experiment(options, &config, err);
    config_free(&config);
    return status;
}

int command_run(int argc, char **argv, struct error *err)
{
    struct options options;
    struct runtime runtime;
    int rc = options_parse(argc, argv, &options, err);

    if (!rc && !options.operand)
        rc = error_set(err, -EINVAL, "run needs a scenario; `anytest list` shows the shipped ones");
    if (!rc && options.name)
        rc = runtime_locate(options.name, &runtime, err);
    int status = rc ? EXIT_USAGE : run_checked(&options, err);

    options_free(&options);
    return status;
}
