/* anytest fingerprint: each role's search in turn, on one pipeline. */
#include <errno.h>

#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/roles.h"

struct fingerprint {
    const struct options *options;
    struct config config;
    struct roles roles;
};

static int perform(struct experiment *experiment, const void *context, struct error *err)
{
    const struct fingerprint *fingerprint = context;
    int rc = 0;

    roles_record(&fingerprint->roles, &experiment->journal);
    for (enum role role = ROLE_NP; !rc && role < ROLE_E2E; role++) {
        struct drive drive = roles_drive(fingerprint->options, &fingerprint->config.testbed, &role);

        if (fingerprint->roles.tested[role])
            rc = drive_run(experiment, &drive, err);
    }
    return rc;
}

static int fingerprint_checked(const struct options *options, struct error *err)
{
    struct fingerprint fingerprint = { .options = options };
    int status = EXIT_CLEAN;

    if (drive_load_testbed(options, &fingerprint.config, err))
        return EXIT_USAGE;
    if (roles_find(options, &fingerprint.config.testbed, &fingerprint.roles, err))
        status = EXIT_USAGE;
    else if (options->dry_run)
        drive_describe_bounds(&fingerprint.config.testbed, (size_t)ROLE_E2E * SEARCH_TRIALS_MAX);
    else
        status = conduct(&(struct programme){ .command = "fingerprint",
                                              .title = "fingerprint",
                                              .perform = perform,
                                              .context = &fingerprint },
                         options, &fingerprint.config, err);
    config_free(&fingerprint.config);
    return status;
}

int command_fingerprint(int argc, char **argv, struct error *err)
{
    struct options options;
    int rc = options_parse(argc, argv, &options, err);

    if (!rc && options.operand)
        rc = error_set(err, -EINVAL,
                       "fingerprint takes no scenario, but \"%s\" was given; to choose "
                       "a role use --role",
                       options.operand);
    int status = rc ? EXIT_USAGE : fingerprint_checked(&options, err);

    options_free(&options);
    return status;
}
