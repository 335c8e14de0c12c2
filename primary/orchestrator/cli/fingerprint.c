/* anytest fingerprint: each role's search in turn, on one pipeline. */
#include <errno.h>

#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/drive.h"

static const struct track {
    const char *role;
    void (*search)(struct search *search);
} tracks[] = { { "np", search_np }, { "rp", search_rp }, { "cp", search_cp } };

struct fingerprint {
    const struct options *options;
    struct config config;
    struct error lacking[ARRAY_SIZE(tracks)]; /* why the testbed cannot play that role, or "" */
};

static bool wanted(const struct options *options, const struct track *track)
{
    return !options->role || !strcmp(options->role, track->role);
}

static struct drive drive_of(const struct fingerprint *fingerprint, const struct track *track)
{
    return (struct drive){ .options = fingerprint->options,
                           .testbed = &fingerprint->config.testbed,
                           .search = track->search,
                           .steps_max = SEARCH_TRIALS_MAX,
                           .longest_ns = SEARCH_DURATION_MAX_NS };
}

static int perform(struct experiment *experiment, const void *context, struct error *err)
{
    const struct fingerprint *fingerprint = context;
    int rc = 0;

    for (size_t i = 0; i < ARRAY_SIZE(tracks); i++) {
        if (fingerprint->lacking[i].text[0])
            journal_list(&experiment->journal, "skipped", fingerprint->lacking[i].text);
        else if (wanted(fingerprint->options, &tracks[i]))
            journal_list(&experiment->journal, "roles", tracks[i].role);
    }
    for (size_t i = 0; !rc && i < ARRAY_SIZE(tracks); i++) {
        struct drive drive = drive_of(fingerprint, &tracks[i]);

        if (wanted(fingerprint->options, &tracks[i]) && !fingerprint->lacking[i].text[0])
            rc = drive_run(experiment, &drive, err);
    }
    return rc;
}

/* A role whose first gate cannot run is one that the testbed lacks. Returns how many remain. */
static int find_roles(struct fingerprint *fingerprint, struct error *err)
{
    const struct options *options = fingerprint->options;
    int found = 0;

    error_format(err, "--role is \"%s\"; choose np, rp or cp", options->role ? options->role : "");
    for (size_t i = 0; i < ARRAY_SIZE(tracks); i++) {
        struct drive drive = drive_of(fingerprint, &tracks[i]);

        if (!wanted(options, &tracks[i]))
            continue;
        int rc = drive_check_first(&drive, options->dry_run, err);

        if (rc < 0)
            return rc;
        found += rc;
        if (!rc) {
            error_prefix(err, "role %s", tracks[i].role);
            fingerprint->lacking[i] = *err;
        }
    }
    if (found)
        err->text[0] = '\0';
    return found;
}

static int fingerprint_checked(const struct options *options, struct error *err)
{
    struct fingerprint fingerprint = { .options = options };
    int status = EXIT_CLEAN;

    if (drive_load_testbed(options, &fingerprint.config, err))
        return EXIT_USAGE;
    int roles = find_roles(&fingerprint, err);

    if (roles <= 0)
        status = EXIT_USAGE;
    else if (options->dry_run)
        drive_describe_bounds(&fingerprint.config.testbed, (size_t)roles * (SEARCH_TRIALS_MAX - 1));
    else
        status = conduct(&(struct programme){ "fingerprint", "fingerprint", perform, &fingerprint },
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
