/* anytest run: one trial of one scenario. */
#include <errno.h>
#include <stdlib.h>

#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/conduct.h"
#include "primary/orchestrator/run/analysis.h"
#include "primary/orchestrator/run/disk_check.h"
#include "primary/orchestrator/run/subset.h"

static int perform(struct experiment *experiment, const void *context, struct error *err)
{
    const struct config *config = context;

    return experiment_trial(experiment, config, config->scenario.name, err);
}

static int perform_both_ways(struct experiment *experiment, const void *context, struct error *err)
{
    struct config summary = *(const struct config *)context; /* borrows its lists */
    int rc = perform(experiment, context, err);

    summary.scenario.record = RECORD_MODE_SUMMARY;
    summary.scenario.rerun = true;
    return rc ? rc : experiment_trial(experiment, &summary, "the same, in summary mode", err);
}

static int check(const struct options *options, const struct config *config, struct error *err)
{
    if (options->check_recording && config->scenario.record != RECORD_MODE_PACKETS)
        return error_set(err, -EINVAL,
                         "--check-recording compares summary mode with a record for each packet; "
                         "add --set record=packets");
    int rc = conduct_check(config, options->dry_run, err);

    return rc ? rc : disk_check(config, options->folder, err);
}

static int run_loaded(const struct options *options, const struct config *config, struct error *err)
{
    struct programme programme = { "run", config->scenario.name,
                                   options->check_recording ? perform_both_ways : perform, config };

    if (check(options, config, err))
        return EXIT_USAGE;
    return options->dry_run ? EXIT_CLEAN : conduct(&programme, options, config, err);
}

/* Then no port is opened, so it runs where DPDK cannot, and takes none of a port's addresses. */
static bool is_verbs_only(const struct options *options, const struct config *config)
{
    return config->scenario.role == ROLE_E2E && config->testbed.kind == TESTBED_HARDWARE &&
           !options->attach;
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
    struct subset *nics = is_verbs_only(options, &config) ? subset_of_nics(&config) : NULL;
    int status = run_loaded(options, nics ? &nics->config : &config, err);

    free(nics);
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
