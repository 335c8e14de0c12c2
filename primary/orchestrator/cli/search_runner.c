#include "primary/orchestrator/cli/search_runner.h"

#include <errno.h>
#include <inttypes.h>

#include "common/config/units.h"

#define TRIAL_SET_UP_NS (250 * NS_PER_MS)
#define DEVICE_BUDGET_NS (60 * NS_PER_S)
#define DEVICE_BUDGET_TRIALS 100 /* of tester.min_duration, on top of that */
#define SHARED_BUDGETS 5         /* for the symptoms, the triggers and the hosts */

static int load(void *context, const char *name, uint64_t duration_ns, struct scenario *scenario,
                struct error *err)
{
    const struct search_runner *runner = context;
    /* Only loading knows which times the file states, so only it can stretch them. */
    struct text_list duration = { .text = textf("duration=%" PRIu64 "ns", duration_ns) };
    struct config config FREED_ON_RETURN = { 0 };
    int rc = run_load(runner->options, name, duration_ns ? &duration : NULL, &config, err);

    if (!rc)
        *scenario = scenario_copy(&config.scenario);
    return rc;
}

/* Fails if the testbed cannot run it. `config` borrows the runner's lists. */
static int configure(const struct search_runner *runner, const struct trial_request *request,
                     struct config *config, struct error *err)
{
    *config = *runner->config;
    config->scenario = request->scenario;
    if (scenario_scale(&config->scenario, request->scale, err))
        return -EINVAL;
    if (config->scenario.duration_ns > SEARCH_DURATION_MAX_NS)
        return error_set(err, -EINVAL, "it would last longer than this command's trials may");
    return run_check(config, false, err);
}

/* A real trial also connects QPs, aligns clocks and collects records. */
static uint64_t trial_ns(const struct config *config)
{
    return config->scenario.duration_ns + config->testbed.tester.linger_ns + TRIAL_SET_UP_NS;
}

static int run(void *context, const struct trial_request *request, struct error *err)
{
    const struct search_runner *runner = context;
    struct config config;
    struct error refusal;

    /* Tight limits may shrink a trial to what no scenario can state. */
    if (scenario_recheck(&request->scenario, &refusal) ||
        configure(runner, request, &config, &refusal)) {
        journal_list(&runner->experiment->journal, "skipped",
                     textf("%s: %s", request->purpose, refusal.text));
        return 0;
    }
    if (!runner->experiment->pending && monotonic_ns() + trial_ns(&config) > runner->deadline_ns)
        return -ETIME;

    int rc = run_next_trial(runner->experiment, &config, request->purpose, &request->tags, err);

    return rc ? rc : 1;
}

static int read_result(void *context, size_t trials, const struct search_result **result,
                       struct error *err)
{
    const struct search_runner *runner = context;

    return run_read_result(runner->experiment, trials, result, err);
}

/* Ends the search at its first trial: with -ENODEV if the testbed cannot run that. */
static int only_check(void *context, const struct trial_request *request, struct error *err)
{
    struct config config;

    return configure(context, request, &config, err) ? -ENODEV : -ECANCELED;
}

int search_runner_find_roles(struct search_runner *runner, struct error *err)
{
    static const struct search_ops ops = { .load = load, .run = only_check };
    const char *wanted = runner->options->role;
    bool any = false;

    error_format(err, "--role is \"%s\"; choose np, rp or cp", wanted ? wanted : "");
    for (enum role role = 0; role < DEVICE_ROLES; role++) {
        if (wanted && !text_is(wanted, role_name(role)))
            continue;
        struct search *search = search_start(&runner->config->testbed, 1, &ops, runner, err);

        search_gates(search, role);
        int rc = search_finish(search);

        if (rc == -ENODEV) {
            error_prefix(err, "role %s", role_name(role));
            runner->lacking[role] = textf("%s", err->text);
        } else if (rc == -ECANCELED) {
            any = runner->roles[role] = true;
        } else {
            return rc;
        }
    }
    if (any)
        err->text[0] = '\0';
    return any ? 0 : -EINVAL;
}

struct search *search_runner_start(struct search_runner *runner, struct experiment *experiment,
                                   size_t steps_max, struct error *err)
{
    static const struct search_ops ops = { load, run, read_result };

    runner->experiment = experiment;
    if (!runner->deadline_ns) {
        runner->deadline_ns = monotonic_ns() + runner->budget_ns;
        experiment->pause_allowance = PAUSE_ALLOWANCE;
        journal_clear_list(&experiment->journal, "unfinished");
    }
    for (enum role role = 0; role < DEVICE_ROLES; role++) {
        if (runner->roles[role])
            journal_list(&experiment->journal, "roles", role_name(role));
        else if (runner->lacking[role])
            journal_list(&experiment->journal, "skipped", runner->lacking[role]);
    }
    return search_start(&runner->config->testbed, steps_max, &ops, runner, err);
}

int search_runner_finish(struct search_runner *runner, struct search *search)
{
    struct journal *journal = &runner->experiment->journal;
    int rc = search_finish(search);

    if (search->exhausted)
        journal_list(journal, "unfinished", "the search reached its limit on the number of trials");
    else if (rc == -ETIME && !journal->meta.trial_count)
        return error_set(search->err, rc, "the budget of %s is too short for the first trial",
                         UNITS_TEXT(UNITS_TIME, runner->budget_ns));
    else if (rc == -ETIME)
        journal_list(journal, "unfinished",
                     textf("the budget of %s ran out before the search ended (--resume goes on)",
                           UNITS_TEXT(UNITS_TIME, runner->budget_ns)));
    else if (rc == -ECANCELED)
        journal_list(
            journal, "unfinished",
            textf("the search ended when %u trials had paused the fabric for too long (%s)",
                  PAUSE_ALLOWANCE + 1, search->err->text));
    else if (rc)
        return rc;
    return journal_write(journal, search->err);
}

int search_runner_set_budget(struct search_runner *runner, uint32_t devices, struct error *err)
{
    const char *text = runner->options->budget;
    struct quantity time;

    if (!text) {
        runner->budget_ns = (devices + SHARED_BUDGETS) *
                            (DEVICE_BUDGET_NS +
                             DEVICE_BUDGET_TRIALS * runner->config->testbed.tester.min_duration_ns);
        return 0;
    }
    if (units_parse(UNITS_TIME, text, &time) || time.bare || time.value < NS_PER_S ||
        time.value > 24 * 3600 * NS_PER_S)
        return error_set(err, -EINVAL, "--budget is \"%s\"; give a time from 1s to 24h, as in 5min",
                         text);
    runner->budget_ns = (uint64_t)time.value;
    return 0;
}
