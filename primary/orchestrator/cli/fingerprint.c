/* anytest fingerprint: runs the trials that each role's search asks for, on one pipeline. */
#include <errno.h>
#include <stdlib.h>

#include "common/config/units.h"
#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/conduct.h"
#include "primary/orchestrator/experiment/analysis.h"
#include "primary/orchestrator/experiment/progress.h"
#include "primary/orchestrator/search/search.h"

/* Any scenario will do to read the user's keys against, and to start the pipeline with. */
#define FIRST_SCENARIO "np/cnp-line-rate"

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

/* Returns 1 with the next trial's configuration, or 0 when the search is over. */
static int next_trial(const struct fingerprint *fingerprint, const struct track *track,
                      const json_t *results, struct search *search, struct config *config,
                      struct error *err)
{
    struct testbed blind = fingerprint->config.testbed;
    int rc = 0;

    blind.declared = (struct declared){ 0 };
    *search = (struct search){ .testbed = &blind, .results = results };
    track->search(search);
    if (search->scenario)
        rc = conduct_load(fingerprint->options, search->scenario, search->sets, NULL, config, err);
    json_decref(search->sets);
    search->testbed = NULL;
    return rc ? rc : search->scenario != NULL;
}

static int check_trial(const struct config *config, bool describe, struct error *err)
{
    if (config->scenario.duration_ns > SEARCH_DURATION_MAX_NS)
        return error_set(err, -EINVAL, "it would last longer than a fingerprint's trials may");
    return conduct_check(config, describe, err);
}

/* The trial that a pooled result begins with. Skipped steps have no number. */
static size_t first_pooled(const json_t *results, size_t pooled, size_t last)
{
    for (size_t i = json_array_size(results); pooled--;)
        last -= json_object_size(json_array_get(results, --i)) > 0;
    return last;
}

static int take_step(struct experiment *experiment, const struct search *search,
                     const struct config *config, json_t *results, struct error *err)
{
    size_t trial = experiment_trial_count(experiment);
    struct error refusal;
    char label[sizeof(search->purpose) + 32];
    json_t *result = NULL;

    if (check_trial(config, false, &refusal)) {
        error_prefix(&refusal, "%s", search->purpose);
        journal_list(&experiment->journal, "skipped", refusal.text);
        return json_array_append_new(results, json_object());
    }
    snprintf(label, sizeof(label), "%zu. %s", trial + 1, search->purpose);
    progress_step(label);

    int rc = experiment_trial(experiment, config, label, err);

    if (!rc)
        rc = analysis_result(experiment->folder, first_pooled(results, search->pooled, trial),
                             trial, &result, err);
    return rc ? rc : json_array_append_new(results, result);
}

static int follow(struct experiment *experiment, const struct fingerprint *fingerprint,
                  const struct track *track, struct error *err)
{
    json_t *results = json_array();
    struct search search;
    struct config config;
    int rc = 0;

    while (!rc && json_array_size(results) < SEARCH_TRIALS_MAX &&
           (rc = next_trial(fingerprint, track, results, &search, &config, err)) > 0) {
        rc = take_step(experiment, &search, &config, results, err);
        config_free(&config);
    }
    json_decref(results);
    return rc;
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
    for (size_t i = 0; !rc && i < ARRAY_SIZE(tracks); i++)
        if (wanted(fingerprint->options, &tracks[i]) && !fingerprint->lacking[i].text[0])
            rc = follow(experiment, fingerprint, &tracks[i], err);
    return rc;
}

/* A role whose first gate cannot run is one that the testbed lacks. Returns how many remain. */
static int find_roles(struct fingerprint *fingerprint, struct error *err)
{
    const struct options *options = fingerprint->options;
    int found = 0;

    error_format(err, "--role is \"%s\"; choose np, rp or cp", options->role ? options->role : "");
    for (size_t i = 0; i < ARRAY_SIZE(tracks); i++) {
        struct search search;
        struct config config;

        if (!wanted(options, &tracks[i]))
            continue;
        if (next_trial(fingerprint, &tracks[i], NULL, &search, &config, err) <= 0)
            return -EINVAL;
        if (check_trial(&config, options->dry_run, err)) {
            error_prefix(err, "role %s", tracks[i].role);
            fingerprint->lacking[i] = *err;
        } else {
            found++;
        }
        config_free(&config);
    }
    if (found)
        err->text[0] = '\0';
    return found;
}

static void describe_later_trials(const struct testbed *testbed)
{
    uint64_t limit_bps = testbed->limits.rate_bps;
    char rate[UNITS_TEXT_MAX], duration[UNITS_TEXT_MAX];

    printf("\nThose are the first trials. Up to %d a role follow, chosen from what they show. They "
           "may "
           "use every\nport, address and class of those roles; none exceeds %s from one port or "
           "NIC, or %s.\n",
           SEARCH_TRIALS_MAX,
           units_format(UNITS_RATE, limit_bps ? limit_bps : testbed->link.rate_bps, rate),
           units_format(UNITS_TIME, search_longest_ns(testbed), duration));
}

static int fingerprint_checked(const struct options *options, struct error *err)
{
    struct fingerprint fingerprint = { .options = options };
    int status = EXIT_CLEAN;

    if (conduct_load(options, FIRST_SCENARIO, NULL, NULL, &fingerprint.config, err))
        return EXIT_USAGE;
    if (find_roles(&fingerprint, err) <= 0)
        status = EXIT_USAGE;
    else if (options->dry_run)
        describe_later_trials(&fingerprint.config.testbed);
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
