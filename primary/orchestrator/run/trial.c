/* One trial on every host: load, connect, arm, run, drain. */
#include <errno.h>
#include <stdlib.h>

#include "common/util/roster.h"
#include "primary/orchestrator/run/clock.h"
#include "primary/orchestrator/run/disk_check.h"
#include "primary/orchestrator/run/experiment.h"
#include "primary/orchestrator/run/perftest_steps.h"
#include "primary/orchestrator/run/prune_snapshots.h"
#include "primary/orchestrator/system/message.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define CLOCK_SAMPLES 8
#define MARGIN_NS (50 * NS_PER_MS) /* a busy machine may keep a process waiting this long */
#define MARGIN_TRIPS 4
#define POLL_MIN_NS (500 * NS_PER_US)
#define POLL_MAX_NS (50 * NS_PER_MS)
#define POLL_PAUSES_NS (10 * NS_PER_MS) /* a host reads its pause counters when it is asked */
#define STUCK_S 60

struct trial {
    struct fleet *fleet;
    struct journal *journal;
    const struct config *config;
    const char *label;
    struct plan *plan;
    bool virtual_time;
    bool began;             /* this attempt was ordered to run */
    struct error disturbed; /* the stages that made it void, or "" */
    uint64_t start_ns;      /* on the first host's clock */
    struct host_clock clocks[TESTBED_HOSTS_MAX];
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

/* By the hosts' latest answers. Once a host has said so, it does until the trial is drained. */
static bool is_disturbed(const struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++) {
        if (json_object_get(fleet->hosts[i].answer, "disturbed"))
            return true;
    }
    return false;
}

/* The host that gives, until the trial is drained, this reason to end the run; or NULL. */
static const struct remote *first_to_say(const struct fleet *fleet, const char *reason)
{
    for (size_t i = 0; i < fleet->count; i++) {
        if (json_object_get(fleet->hosts[i].answer, reason))
            return &fleet->hosts[i];
    }
    return NULL;
}

static int connect_ends(struct trial *trial, json_t *ends, struct error *err)
{
    struct fleet *fleet = trial->fleet;
    int rc = fleet_ask(fleet, load_request(trial), err);

    if (rc || is_disturbed(fleet))
        return rc;
    for (size_t i = 0; i < fleet->count; i++)
        json_array_extend(ends, json_object_get(fleet->hosts[i].answer, "ends"));
    rc = perftest_meet(fleet, trial->config, trial->plan, ends, err);
    return rc ? rc : fleet_ask(fleet, json_pack("{sssO}", "op", "connect", "ends", ends), err);
}

/* From the answers to `status`. */
static void note_clocks(struct trial *trial)
{
    for (size_t i = 0; i < trial->fleet->count; i++) {
        const struct remote *host = &trial->fleet->hosts[i];

        host_clock_sample(&trial->clocks[i], host->asked_ns, host->answered_ns,
                          member_count(host->answer, "now_ns"));
    }
}

static int sample_clocks(struct trial *trial, struct error *err)
{
    int rc = 0;

    for (int round = 0; !rc && round < CLOCK_SAMPLES; round++)
        if (!(rc = fleet_ask(trial->fleet, message_new("status"), err)))
            note_clocks(trial);
    return rc;
}

static void record_clocks(struct trial *trial, uint64_t span_ns)
{
    uint64_t errors_ns[TESTBED_HOSTS_MAX];

    host_clock_errors(trial->clocks, trial->fleet->count, span_ns, errors_ns);
    for (size_t i = 0; i < trial->fleet->count; i++)
        journal_set_start(trial->journal, i, host_clock_start_ns(&trial->clocks[i]), errors_ns[i]);
}

/*
 * The start goes into the trace before it is ordered, so that a slow disk cannot let the lease
 * lapse in mid-trial. If the write uses up the margin, a later start is chosen.
 */
static int choose_start(struct trial *trial, struct error *err)
{
    size_t count = trial->fleet->count;
    uint64_t margin_ns = 0, write_ns = 10 * NS_PER_MS;

    for (size_t i = 0; i < count; i++)
        margin_ns = max_u64(margin_ns, MARGIN_NS + MARGIN_TRIPS * trial->clocks[i].worst_trip_ns);
    for (;;) {
        uint64_t begun_ns = monotonic_ns();
        uint64_t start_ns = begun_ns + write_ns + margin_ns + perftest_lead_ns(trial->plan);

        for (size_t i = 0; i < count; i++)
            host_clock_start(&trial->clocks[i], start_ns, trial->plan->duration_ns);
        record_clocks(trial, 0);
        int rc = journal_checkpoint(trial->journal, false, err);
        uint64_t spent_ns = monotonic_ns() - begun_ns;

        if (rc || spent_ns <= write_ns)
            return rc;
        write_ns = 2 * spent_ns;
    }
}

static int start_together(struct trial *trial, struct error *err)
{
    struct fleet *fleet = trial->fleet;
    int rc = choose_start(trial, err);

    for (size_t i = 0; !rc && i < fleet->count; i++) {
        json_int_t start_ns = (json_int_t)host_clock_start_ns(&trial->clocks[i]);

        rc = remote_ask(&fleet->hosts[i], json_pack("{sssI}", "op", "run", "start_ns", start_ns),
                        err);
    }
    trial->start_ns = host_clock_start_ns(&trial->clocks[0]);
    return rc ? rc : fleet_gather(fleet, "run", err);
}

static int start_virtual(struct trial *trial, struct error *err)
{
    struct fleet *fleet = trial->fleet;
    int rc = fleet_ask(fleet, message_new("run"), err);

    if (rc)
        return rc;
    for (size_t i = 0; i < fleet->count; i++)
        journal_set_start(trial->journal, i, member_count(fleet->hosts[i].answer, "start_ns"), 0);
    trial->start_ns = member_count(fleet->hosts[0].answer, "start_ns");
    return journal_checkpoint(trial->journal, false, err);
}

static int start(struct trial *trial, struct error *err)
{
    json_t *ends = json_array();
    int rc = connect_ends(trial, ends, err);

    memset(trial->clocks, 0, trial->fleet->count * sizeof(*trial->clocks));
    if (!rc && !trial->virtual_time && !is_disturbed(trial->fleet))
        rc = sample_clocks(trial, err);
    if (!rc && !is_disturbed(trial->fleet))
        rc = fleet_ask(trial->fleet, message_new("arm"), err);
    if (!rc)
        rc = journal_add_trial(trial->journal, trial->config, trial->label, trial->plan, ends, err);
    json_decref(ends);
    if (rc || is_disturbed(trial->fleet))
        return rc;
    trial->began = true;
    trial->fleet->signals_heeded = 1; /* from here on there is something worth keeping */
    return trial->virtual_time ? start_virtual(trial, err) : start_together(trial, err);
}

static const struct remote *first_running(const struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++) {
        if (!member_flag(fleet->hosts[i].answer, "done"))
            return &fleet->hosts[i];
    }
    return NULL;
}

/* How far the trial's own clock has come; it stands still once the trial should be over. */
static uint64_t elapsed_ns(const struct trial *trial)
{
    uint64_t now_ns = member_count(trial->fleet->hosts[0].answer, "now_ns");

    return min_u64(now_ns - min_u64(now_ns, trial->start_ns),
                   time_add(trial->plan->duration_ns, trial->plan->linger_ns));
}

/* The samples now enclose the trial, so the bound covers whatever the clocks drifted in it. */
static int settle_clocks(struct trial *trial, struct error *err)
{
    if (trial->virtual_time || trial->fleet->count < 2)
        return 0;
    int rc = sample_clocks(trial, err);

    if (rc)
        return rc;
    record_clocks(trial, elapsed_ns(trial));
    for (size_t i = 0; i < trial->fleet->count; i++) {
        struct two_way_range drift = host_clock_drift(&trial->clocks[i]);

        journal_set_drift(trial->journal, i, drift.low, drift.high);
    }
    return 0;
}

static int await_done(struct trial *trial, struct error *err)
{
    uint64_t begun_ns = monotonic_ns(), advanced_ns = awake_ns(), reached_ns = 0;
    const struct remote *running;
    bool stopped = false;
    int rc;

    while (!(rc = fleet_ask(trial->fleet, message_new("status"), err)) &&
           (running = first_running(trial->fleet))) {
        uint64_t now_ns = monotonic_ns();

        note_clocks(trial);
        if (elapsed_ns(trial) > reached_ns) {
            reached_ns = elapsed_ns(trial);
            advanced_ns = awake_ns();
        } else if (awake_ns() - advanced_ns > STUCK_S * NS_PER_S) {
            return error_set(err, -ETIMEDOUT, "host %s: the trial has made no progress for %d s",
                             running->name, STUCK_S);
        }
        if ((signals_count() || is_disturbed(trial->fleet) ||
             first_to_say(trial->fleet, "overpaused") ||
             first_to_say(trial->fleet, "link_fault")) &&
            !stopped) {
            if (signals_count())
                progress_notice("stopping, and keeping the trace; a second Ctrl-C hurries");
            stopped = true;
            journal_set_stopped(trial->journal);
            rc = fleet_ask(trial->fleet, message_new("stop"), err);
            if (rc)
                break;
        }
        progress_show((double)reached_ns / (double)trial->plan->duration_ns, "%s", trial->label);
        /* A short trial is noticed soon, and a long one is not pestered. */
        sleep_ns(min_u64(POLL_MIN_NS + (now_ns - begun_ns) / 16,
                         trial->config->testbed.limits.pause_ns ? POLL_PAUSES_NS : POLL_MAX_NS));
    }
    return rc ? rc : settle_clocks(trial, err);
}

/* From the answers to `drain`. */
static void note_disturbance(struct trial *trial)
{
    const struct fleet *fleet = trial->fleet;
    struct error *names = &trial->disturbed;
    json_t *stages = json_array(), *stage;
    size_t i;

    for (size_t h = 0; h < fleet->count; h++) {
        json_array_foreach (json_object_get(fleet->hosts[h].answer, "disturbed"), i, stage) {
            json_t *name = json_sprintf("%s-%s", fleet->hosts[h].name, json_string_value(stage));

            error_format(names, "%s%s%s", names->text, names->text[0] ? ", " : "",
                         json_string_value(name));
            json_array_append_new(stages, name);
        }
    }
    if (json_array_size(stages))
        journal_set_disturbed(trial->journal, stages);
    json_decref(stages);
}

static int run_trial(struct trial *trial, struct error *err)
{
    progress_show(-1, "%s: connecting %u QP%s", trial->label, trial->plan->flow_count,
                  trial->plan->flow_count == 1 ? "" : "s");
    trial->began = false;
    trial->disturbed.text[0] = '\0';
    int rc = start(trial, err);

    if (!rc && trial->began && !(rc = await_done(trial, err)))
        rc = perftest_part(trial->fleet, &trial->config->testbed, trial->plan, err);
    if (rc || (rc = fleet_ask(trial->fleet, message_new("drain"), err)))
        return rc;
    note_disturbance(trial);
    for (size_t i = 0; i < trial->fleet->count; i++)
        bystanders_drop(json_object_get(trial->fleet->hosts[i].answer, "snapshots"), trial->plan,
                        &trial->config->testbed, i);
    journal_complete_trial(trial->journal, trial->fleet);
    rc = journal_checkpoint(trial->journal, true, err);
    const struct remote *paused = first_to_say(trial->fleet, "overpaused");
    const struct remote *unlinked = first_to_say(trial->fleet, "link_fault");

    if (!rc && unlinked)
        return error_set(err, -ENETDOWN, "host %s: %s", unlinked->name,
                         member_text(unlinked->answer, "link_fault"));
    /* The next trial would pause the fabric again, so none follows. */
    if (!rc && paused)
        return error_set(err, -ECANCELED,
                         "host %s: %s, so the run was stopped; lower the rate, use a class without "
                         "PFC, or raise the limit",
                         paused->name, member_text(paused->answer, "overpaused"));
    return !rc && signals_count() ? error_set(err, -EINTR, "interrupted") : rc;
}

static int run_until_undisturbed(struct trial *trial, struct error *err)
{
    uint32_t reruns = trial->config->testbed.tester.reruns;
    int rc;

    for (uint32_t rerun = 0; !(rc = run_trial(trial, err)) && trial->disturbed.text[0]; rerun++) {
        if (rerun == reruns)
            return error_set(err, -ECHILD,
                             "the end of %s disturbed the trial, which has had the %u reruns that "
                             "tester.reruns allows (invariant no_restart)",
                             trial->disturbed.text, reruns);
        progress_notice("the end of %s disturbed the trial; it is void, and will be run again",
                        trial->disturbed.text);
        trial->fleet->signals_heeded = 0;
    }
    return rc;
}

static void tell_of_pwrite(struct experiment *experiment)
{
    for (size_t h = 0; h < experiment->fleet.count; h++) {
        const struct remote *host = &experiment->fleet.hosts[h];
        const json_t *logger = roster_find(json_object_get(host->answer, "stages"), "logger");
        const json_t *counters = json_object_get(logger, "counters");

        if (!member_count(counters, "logger_pwrites") ||
            member_count(counters, "logger_uring_writes"))
            continue;
        progress_notice("host %s: the kernel or the file system refuses io_uring, so the logger "
                        "uses pwrite, which is slower; tester.io_uring = false says so beforehand",
                        host->name);
        experiment->told_of_pwrite = true;
    }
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
        .plan = malloc(sizeof(struct plan)),
        .virtual_time = member_flag(json_array_get(hosts, 0), "virtual"),
    };

    if (!trial.plan)
        return error_set(err, -ENOMEM, "out of memory");
    int rc = plan_compile(&config->scenario, &config->testbed,
                          (uint32_t)experiment_trial_count(experiment), trial.plan, err);

    if (!rc)
        rc = disk_check(config, experiment->folder, err);
    if (!rc)
        rc = run_until_undisturbed(&trial, err);
    if (!rc && config->testbed.tester.io_uring && !experiment->told_of_pwrite)
        tell_of_pwrite(experiment);
    experiment->fleet.signals_heeded = 0;
    free(trial.plan);
    return rc;
}
