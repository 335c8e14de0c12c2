/* anytest run: one trial of one scenario. */
#include <glib.h>

#include "primary/orchestrator/cli/run_command.h"
#include "primary/orchestrator/run/disk_check.h"
#include "primary/orchestrator/run/subset.h"

static int perform(struct experiment *experiment, void *context, struct error *err)
{
    const struct config *config = context;

    return experiment_trial(experiment, config, config->scenario.name, err);
}

static int perform_both_ways(struct experiment *experiment, void *context, struct error *err)
{
    struct config summary = *(const struct config *)context; /* borrows its lists */
    int rc = perform(experiment, context, err);

    summary.scenario.record = RECORD_MODE_SUMMARY;
    summary.scenario.rerun = true;
    return rc ? rc : experiment_trial(experiment, &summary, "the same, in summary mode", err);
}

static int run(const struct options *options, struct error *err)
{
    struct config loaded FREED_ON_RETURN = { 0 };

    if (!options->operands[0])
        return error_set(err, EXIT_USAGE,
                         "run needs a scenario; `anytest list` shows the shipped ones");
    if (run_load(options, options->operands[0], NULL, &loaded, err))
        return EXIT_USAGE;
    if (options->check_recording && loaded.scenario.record != RECORD_MODE_PACKETS)
        return error_set(err, EXIT_USAGE,
                         "--check-recording compares summary mode with a record for each packet; "
                         "add --set record=packets");

    /* A test of NICs alone opens no port, so it runs where DPDK cannot. */
    bool verbs_only =
        loaded.scenario.role == ROLE_E2E && !options->attach &&
        (loaded.testbed.kind == TESTBED_HARDWARE ||
         (loaded.testbed.kind == TESTBED_LAB && workload_is_set(&loaded.scenario.workload)));
    g_autofree struct subset *nics = verbs_only ? subset_of_nics(&loaded) : NULL;
    struct config *config = nics ? &nics->config : &loaded;
    struct run_job job = { "run", config->scenario.name,
                           options->check_recording ? perform_both_ways : perform,
                           .context = config };

    if (run_check(config, options->dry_run, err) || disk_check(config, options->folder, err))
        return EXIT_USAGE;
    return options->dry_run ? EXIT_CLEAN : run_command(&job, options, config, err);
}

static const struct option_row rows[] = {
    ROW_TESTBED,
    ROWS_OF_A_RUN,
    { "check-recording", 0, NULL, OPTIONS(check_recording),
      "run the trial with and without a record for each packet, and compare" },
    { 0 },
};

const struct command command_run = {
    "run",
    "SCENARIO [OPTION]...",
    "run one experiment and report what it measured",
    "Runs a scenario on a testbed, records every packet, and analyzes the trace. SCENARIO is a\n"
    "name from `anytest list`, or a file. Ctrl-C stops the traffic and reports on what was\n"
    "recorded; a second Ctrl-C hurries.\n",
    rows,
    .operands_max = 1,
    .loads_scenarios = true,
    .run = run
};
