/* One trial on every host: load, connect, arm, run, drain. */
#include <errno.h>
#include <stdlib.h>

#include "primary/orchestrator/experiment/clock.h"
#include "primary/orchestrator/experiment/experiment.h"
#include "primary/orchestrator/experiment/progress.h"
#include "primary/orchestrator/system/message.h"
#include "primary/orchestrator/system/signals.h"

#define CLOCK_SAMPLES 8
#define MARGIN_NS (50 * NS_PER_MS) /* a busy machine may keep a process waiting this long */
#define MARGIN_TRIPS 4
#define POLL_MIN_NS (500 * NS_PER_US)
#define POLL_MAX_NS (50 * NS_PER_MS)
#define STUCK_S 60

struct trial {
    struct fleet *fleet;
    struct journal *journal;
    const struct config *config;
    const char *label;
    struct plan *plan;
    bool virtual_time;
    uint64_t start_ns; /* on the first host's clock */
};

static json_t *load_request(const struct trial *trial)
{
    char *scenario = config_text(trial->config, CONFIG_SCENARIO);
    char *testbed = config_text(trial->config, CONFIG_TESTBED);
    json_t *request = json_pack("{sssIssss}", "op", "load", "trial", (json_int_t)trial->plan->trial,
                                "scenario", scenario, "testbed", testbed);

    free(scenario);
    free(testbed);
    return request;
}

static int connect_ends(struct trial *trial, json_t *ends, struct error *err)
{
    struct fleet *fleet = trial->fleet;
    int rc = fleet_ask(fleet, load_request(trial), err);

    if (rc)
        return rc;
    for (size_t i = 0; i < fleet->count; i++)
        json_array_extend(ends, json_object_get(fleet->hosts[i].answer, "ends"));
    return fleet_ask(fleet, json_pack("{sssO}", "op", "connect", "ends", ends), err);
}

static int sample_clocks(struct fleet *fleet, struct host_clock *clocks, struct error *err)
{
    for (int round = 0; round < CLOCK_SAMPLES; round++) {
        int rc = fleet_ask(fleet, message_new("status"), err);

        if (rc)
            return rc;
        for (size_t i = 0; i < fleet->count; i++) {
            const struct remote *host = &fleet->hosts[i];

            host_clock_sample(&clocks[i], host->asked_ns, host->answered_ns,
                              message_number(host->answer, "now_ns"));
        }
    }
    return 0;
}

/*
 * The start goes into the trace before it is ordered, so that a slow disk cannot let the lease
 * lapse in mid-trial. If the write uses up the margin, a later start is chosen.
 */
static int choose_start(struct trial *trial, const struct host_clock *clocks, uint64_t *start_ns,
                        struct error *err)
{
    size_t count = trial->fleet->count;
    uint64_t margin_ns = 0, write_ns = 10 * NS_PER_MS;

    for (size_t i = 0; i < count; i++)
        margin_ns = max_u64(margin_ns, MARGIN_NS + MARGIN_TRIPS * clocks[i].worst_trip_ns);
    for (;;) {
        uint64_t begun_ns = monotonic_ns();

        *start_ns = begun_ns + write_ns + margin_ns;
        for (size_t i = 0; i < count; i++)
            journal_set_start(trial->journal, i, *start_ns + clocks[i].offset_ns,
                              host_clock_error_ns(clocks, count, i));
        int rc = journal_write(trial->journal, err);
        uint64_t spent_ns = monotonic_ns() - begun_ns;

        if (rc || spent_ns <= write_ns)
            return rc;
        write_ns = 2 * spent_ns;
    }
}

static int start_together(struct trial *trial, const struct host_clock *clocks, struct error *err)
{
    struct fleet *fleet = trial->fleet;
    uint64_t start_ns;
    int rc = choose_start(trial, clocks, &start_ns, err);

    for (size_t i = 0; !rc && i < fleet->count; i++) {
        uint64_t its_start_ns = start_ns + clocks[i].offset_ns;

        rc =
            remote_ask(&fleet->hosts[i],
                       json_pack("{sssI}", "op", "run", "start_ns", (json_int_t)its_start_ns), err);
    }
    trial->start_ns = start_ns + clocks[0].offset_ns;
    return rc ? rc : fleet_gather(fleet, "run", err);
}

static int start_virtual(struct trial *trial, struct error *err)
{
    struct fleet *fleet = trial->fleet;
    int rc = fleet_ask(fleet, message_new("run"), err);

    if (rc)
        return rc;
    for (size_t i = 0; i < fleet->count; i++)
        journal_set_start(trial->journal, i, message_number(fleet->hosts[i].answer, "start_ns"), 0);
    trial->start_ns = message_number(fleet->hosts[0].answer, "start_ns");
    return journal_write(trial->journal, err);
}

static int start(struct trial *trial, struct error *err)
{
    struct host_clock clocks[TESTBED_HOSTS_MAX] = { 0 };
    json_t *ends = json_array();
    int rc = connect_ends(trial, ends, err);

    if (!rc && !trial->virtual_time)
        rc = sample_clocks(trial->fleet, clocks, err);
    if (!rc)
        rc = fleet_ask(trial->fleet, message_new("arm"), err);
    if (!rc)
        rc = journal_add_trial(trial->journal, trial->config, trial->label, trial->plan, ends, err);
    json_decref(ends);
    if (rc)
        return rc;
    trial->fleet->signals_heeded = 1; /* from here on there is something worth keeping */
    return trial->virtual_time ? start_virtual(trial, err) : start_together(trial, clocks, err);
}

static const struct remote *first_running(const struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++) {
        if (!message_flag(fleet->hosts[i].answer, "done"))
            return &fleet->hosts[i];
    }
    return NULL;
}

/* How far the trial's own clock has come; it stands still once the trial should be over. */
static uint64_t elapsed_ns(const struct trial *trial)
{
    uint64_t now_ns = message_number(trial->fleet->hosts[0].answer, "now_ns");

    return min_u64(now_ns - min_u64(now_ns, trial->start_ns),
                   time_add(trial->plan->duration_ns, trial->plan->linger_ns));
}

static int await_done(struct trial *trial, struct error *err)
{
    uint64_t begun_ns = monotonic_ns(), advanced_ns = begun_ns, reached_ns = 0;
    const struct remote *running;
    bool stopped = false;
    int rc;

    while (!(rc = fleet_ask(trial->fleet, message_new("status"), err)) &&
           (running = first_running(trial->fleet))) {
        uint64_t now_ns = monotonic_ns();

        if (elapsed_ns(trial) > reached_ns) {
            reached_ns = elapsed_ns(trial);
            advanced_ns = now_ns;
        } else if (now_ns - advanced_ns > STUCK_S * NS_PER_S) {
            return error_set(err, -ETIMEDOUT, "host %s: the trial has made no progress for %d s",
                             running->name, STUCK_S);
        }
        if (signals_count() && !stopped) {
            progress_notice("stopping, and keeping the trace; a second Ctrl-C hurries");
            stopped = true;
            rc = fleet_ask(trial->fleet, message_new("stop"), err);
            if (rc)
                break;
        }
        progress_show((double)reached_ns / (double)trial->plan->duration_ns, "%s", trial->label);
        /* A short trial is noticed soon, and a long one is not pestered. */
        sleep_ns(min_u64(POLL_MIN_NS + (now_ns - begun_ns) / 16, POLL_MAX_NS));
    }
    return rc;
}

static int run_trial(struct trial *trial, struct error *err)
{
    progress_show(-1, "%s: connecting %u QP%s", trial->label, trial->plan->flow_count,
                  trial->plan->flow_count == 1 ? "" : "s");
    int rc = start(trial, err);

    if (rc || (rc = await_done(trial, err)) ||
        (rc = fleet_ask(trial->fleet, message_new("drain"), err)))
        return rc;
    journal_complete_trial(trial->journal, trial->fleet);
    rc = journal_write(trial->journal, err);
    return !rc && signals_count() ? error_set(err, -EINTR, "interrupted") : rc;
}

int experiment_trial(struct experiment *experiment, const struct config *config, const char *label,
                     struct error *err)
{
    const json_t *hosts = json_object_get(experiment->journal.meta.run, "hosts");
    struct trial trial = {
        .fleet = &experiment->fleet,
        .journal = &experiment->journal,
        .config = config,
        .label = label,
        .plan = calloc(1, sizeof(struct plan)),
        .virtual_time = message_flag(json_array_get(hosts, 0), "virtual"),
    };

    if (!trial.plan)
        return error_set(err, -ENOMEM, "out of memory");
    int rc = plan_compile(&config->scenario, &config->testbed,
                          (uint32_t)experiment_trial_count(experiment), trial.plan, err);

    if (!rc)
        rc = run_trial(&trial, err);
    experiment->fleet.signals_heeded = 0;
    free(trial.plan);
    return rc;
}
