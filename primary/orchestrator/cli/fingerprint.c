/* anytest fingerprint: each role's search in turn, on one pipeline. */
#include <errno.h>

#include "primary/orchestrator/cli/search_runner.h"

static int perform(struct experiment *experiment, void *context, struct error *err)
{
    struct search_runner *runner = context;
    bool overpaused = false; /* the allowance is for all the roles together */
    int rc = 0;

    for (enum role role = 0; !rc && !overpaused && role < DEVICE_ROLES; role++) {
        if (!runner->roles[role])
            continue;
        struct search *search = search_runner_start(runner, experiment, SEARCH_TRIALS_MAX, err);

        search_fingerprint(search, role);
        overpaused = search->rc == -ECANCELED;
        rc = search_runner_finish(runner, search);
    }
    return rc;
}

static int fingerprint(const struct options *options, struct error *err)
{
    static const struct diagnosis first_of_each = { .devices = { { 0, 1 }, { 0, 1 }, { 0, 1 } } };
    struct config config FREED_ON_RETURN = { 0 };
    struct search_runner runner = { .options = options, .config = &config };
    struct run_job job = { "fingerprint", "fingerprint",     perform,
                           &runner,       .resumable = true, .searches = true };

    if (options->operands[0])
        return error_set(
            err, EXIT_USAGE,
            "fingerprint takes no scenario, but \"%s\" was given; to choose a role use --role",
            options->operands[0]);
    if (run_load(options, NULL, NULL, &config, err) || search_runner_find_roles(&runner, err) ||
        search_runner_set_budget(&runner, DEVICE_ROLES, err))
        return EXIT_USAGE;
    return options->dry_run ? search_plan_print(&runner, "fingerprint", &first_of_each)
                            : run_command(&job, options, &config, err);
}

static const struct option_row rows[] = { ROW_ROLE,   ROW_TESTBED, ROWS_OF_A_RUN,
                                          ROW_BUDGET, ROW_RESUME,  { 0 } };

const struct command command_fingerprint = {
    "fingerprint",
    "[--role np|rp|cp]",
    "measure the devices' hidden parameters",
    "Runs the gates, then chooses trials from what it has seen so far, and reports each parameter\n"
    "with a 95% interval, or why the wire could not show it. Without --role it measures every\n"
    "role that the testbed has.\n",
    rows,
    .operands_max = 1,
    .run = fingerprint
};
