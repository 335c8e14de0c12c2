/* anytest run: one trial of one scenario. */
#include <errno.h>
#include <stdlib.h>

#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/conduct.h"
#include "primary/orchestrator/experiment/analysis.h"

static int perform(struct experiment *experiment, const void *context, struct error *err)
{
    const struct config *config = context;

    return experiment_trial(experiment, config, config->scenario.name, err);
}

static int run_checked(const struct options *options, struct error *err)
{
    const char **measures;
    struct config config;

    if (analysis_measures(&measures, err))
        return EXIT_NO_VERDICT;
    int rc = conduct_load(options, options->operand, NULL, measures, &config, err);

    free(measures);
    if (rc)
        return EXIT_USAGE;
    int status = conduct_check(&config, options->dry_run, err) ? EXIT_USAGE : EXIT_CLEAN;

    if (status == EXIT_CLEAN && !options->dry_run)
        status = conduct(&(struct programme){ "run", config.scenario.name, perform, &config },
                         options, &config, err);
    config_free(&config);
    return status;
}

int command_run(int argc, char **argv, struct error *err)
{
    struct options options;
    int rc = options_parse(argc, argv, &options, err);

    if (!rc && !options.operand)
        rc = error_set(err, -EINVAL, "run needs a scenario; `anytest list` shows the shipped ones");
    int status = rc ? EXIT_USAGE : run_checked(&options, err);

    options_free(&options);
    return status;
}
