/* One trial on every host: load, connect, arm, run, drain. */
#include <errno.h>

#include "common/util/text.h"
#include "primary/orchestrator/inspect/snapshot.h"
#include "primary/orchestrator/run/clock.h"
#include "primary/orchestrator/run/disk_check.h"
#include "primary/orchestrator/run/experiment.h"
#include "primary/orchestrator/run/perftest_steps.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define CLOCK_SAMPLES 8
#define MARGIN_NS (50 * NS_PER_MS) /* a busy machine may keep a process waiting this long */
#define MARGIN_TRIPS 4
#define POLL_MIN_NS (500 * NS_PER_US)
#define POLL_MAX_NS (50 * NS_PER_MS)
#define POLL_PAUSES_NS (10 * NS_PER_MS) /* a host reads its pause counters when it is asked */
#define STUCK_S 60

struct running_trial {
    struct fleet *fleet;
    struct journal *journal;
    const struct config *config;
    const char *label;
    struct plan *plan;
    bool virtual_time;
    bool began;            /* this attempt was ordered to run */
    const char *disturbed; /* the stages that made it void, or NULL */
    uint64_t start_ns;     /* on the first host's clock */
    struct host_clock clocks[TESTBED_HOSTS_MAX];
};

/* By the hosts' latest answers. Once a host has said so, it does until the trial is drained. */
static bool is_disturbed(const struct fleet *fleet)
{
    EACH_HOST (host, fleet)
        if (host->answer.disturbed)
            return true;
    return false;
}

/* Fails if a host gives a reason to end the whole run, which it too repeats until then. */
static int check_faults(const struct fleet *fleet, struct error *err)
{
    EACH_HOST (host, fleet)
        if (host->answer.link_fault)
            return error_set(err, -ENETDOWN, "host %s: %s", host->name, host->answer.link_fault);
    EACH_HOST (host, fleet)
        if (host->answer.overpaused)
            return error_set(err, -ECANCELED,
                             "host %s: %s, so the traffic was stopped; lower the rate, or raise "
                             "the limit",
                             host->name, host->answer.overpaused);
    return 0;
}

static int ask(struct running_trial *trial, enum op op, struct error *err)
{
    return fleet_ask(trial->fleet, (struct request){ .op = op }, err);
}

static int connect_ends(struct running_trial *trial, GArray *ends, struct error *err)
{
    g_autofree char *scenario = config_text(trial->config, CONFIG_SCENARIO);
    g_autofree char *testbed = config_text(trial->config, CONFIG_TESTBED);
    struct request load = { OP_LOAD, .testbed = testbed, .scenario = scenario,
                            .trial = trial->plan->trial };
    int rc = fleet_ask(trial->fleet, load, err);

    if (rc || is_disturbed(trial->fleet))
        return rc;
    fleet_add_ends(trial->fleet, OP_LOAD, ends);
    rc = perftest_meet(trial->fleet, trial->config, trial->plan, ends, err);
    return rc ? rc : fleet_ask(trial->fleet, (struct request){ OP_CONNECT, .ends = ends }, err);
}

/* Asks for `status`, which also relates each host's clock to ours. */
static int ask_status(struct running_trial *trial, struct error *err)
{
    int rc = ask(trial, OP_STATUS, err);

    for (size_t i = 0; !rc && i < trial->fleet->count; i++) {
        const struct host_connection *host = &trial->fleet->hosts[i];

        host_clock_sample(&trial->clocks[i], host->asked_ns, host->answered_ns,
                          host->answer.now_ns);
    }
    return rc;
}

static int sample_clocks(struct running_trial *trial, struct error *err)
{
    int rc = 0;

    for (int round = 0; !rc && round < CLOCK_SAMPLES; round++)
        rc = ask_status(trial, err);
    return rc;
}

/* Once the trial has `ended` the samples enclose it, so the bounds cover the drift in it. */
static void record_clocks(struct running_trial *trial, uint64_t span_ns, bool ended)
{
    uint64_t errors_ns[TESTBED_HOSTS_MAX];

    host_clock_errors(trial->clocks, trial->fleet->count, span_ns, errors_ns);
    for (size_t i = 0; i < trial->fleet->count; i++) {
        struct clock_offset_range drift =
            ended ? host_clock_drift(&trial->clocks[i]) : (struct clock_offset_range){ 0 };

        journal_set_start(trial->journal, i, host_clock_start_ns(&trial->clocks[i]), errors_ns[i],
                          ended ? &drift : NULL);
    }
}

/*
 * The start goes into the trace before it is ordered, so that a slow disk cannot let the lease
 * lapse in mid-trial. If the write uses up the margin, a later start is chosen.
 */
static int choose_start(struct running_trial *trial, struct error *err)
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
        record_clocks(trial, 0, false);
        int rc = journal_checkpoint(trial->journal, false, err);
        uint64_t spent_ns = monotonic_ns() - begun_ns;

        if (rc || spent_ns <= write_ns)
            return rc;
        write_ns = 2 * spent_ns;
    }
}

static int start_together(struct running_trial *trial, struct error *err)
{
    struct fleet *fleet = trial->fleet;
    int rc = choose_start(trial, err);

    for (size_t i = 0; !rc && i < fleet->count; i++) {
        struct request run = { OP_RUN, .start_ns = host_clock_start_ns(&trial->clocks[i]) };

        rc = connection_ask(&fleet->hosts[i], &run, err);
    }
    trial->start_ns = host_clock_start_ns(&trial->clocks[0]);
    return rc ? rc : fleet_gather(fleet, OP_RUN, err);
}

static int start_virtual(struct running_trial *trial, struct error *err)
{
    struct fleet *fleet = trial->fleet;
    int rc = ask(trial, OP_RUN, err);

    if (rc)
        return rc;
    for (size_t i = 0; i < fleet->count; i++)
        journal_set_start(trial->journal, i, fleet->hosts[i].answer.start_ns,
                          fleet->hosts[i].answer.clock_error_ns, NULL);
    trial->start_ns = fleet->hosts[0].answer.start_ns;
    return journal_checkpoint(trial->journal, false, err);
}

static int start(struct running_trial *trial, struct error *err)
{
    g_autoptr(GArray) ends = g_array_new(FALSE, FALSE, sizeof(struct flow_end));
    int rc = connect_ends(trial, ends, err);

    memset(trial->clocks, 0, trial->fleet->count * sizeof(*trial->clocks));
    if (!rc && !trial->virtual_time && !is_disturbed(trial->fleet))
        rc = sample_clocks(trial, err);
    if (!rc && !is_disturbed(trial->fleet))
        rc = ask(trial, OP_ARM, err);
    if (!rc)
        journal_add_trial(trial->journal, trial->config, trial->label, trial->plan, ends);
    if (rc || is_disturbed(trial->fleet))
        return rc;
    trial->began = true;
    trial->fleet->signals_heeded = 1; /* from here on there is something worth keeping */
    return trial->virtual_time ? start_virtual(trial, err) : start_together(trial, err);
}

static const struct host_connection *first_running(const struct fleet *fleet)
{
    EACH_HOST (host, fleet)
        if (!host->answer.done)
            return host;
    return NULL;
}

/* Virtual time skips what is left, and must not depend on when we ask. */
static bool workload_has_ended(const struct running_trial *trial)
{
    EACH_HOST (host, trial->fleet)
        if (!host->answer.workload_ended)
            return false;
    return !trial->virtual_time;
}

/* How far the trial's own clock has come; it stands still once the trial should be over. */
static uint64_t elapsed_ns(const struct running_trial *trial)
{
    uint64_t now_ns = trial->fleet->hosts[0].answer.now_ns;

    return min_u64(excess_u64(now_ns, trial->start_ns),
                   time_add(trial->plan->duration_ns, trial->plan->linger_ns));
}

/* Whether the user or a fault ends it early. The trace then says so. */
static bool cut_short(struct running_trial *trial)
{
    if (signals_count())
        progress_notice("stopping, and keeping the trace; a second Ctrl-C hurries");
    else if (!is_disturbed(trial->fleet) && !check_faults(trial->fleet, &(struct error){ "" }))
        return false;
    journal_set_stopped(trial->journal);
    return true;
}

static int await_done(struct running_trial *trial, struct error *err)
{
    uint64_t begun_ns = monotonic_ns(), advanced_ns = awake_ns(), reached_ns = 0;
    const struct host_connection *running;
    bool stopped = false;
    int rc;

    while (!(rc = ask_status(trial, err)) && (running = first_running(trial->fleet))) {
        uint64_t now_ns = monotonic_ns();

        if (elapsed_ns(trial) > reached_ns) {
            reached_ns = elapsed_ns(trial);
            advanced_ns = awake_ns();
        } else if (awake_ns() - advanced_ns > STUCK_S * NS_PER_S) {
            return error_set(err, -ETIMEDOUT, "host %s: the trial has made no progress for %d s",
                             running->name, STUCK_S);
        }
        if (!stopped && (cut_short(trial) || workload_has_ended(trial))) {
            stopped = true;
            if ((rc = ask(trial, OP_STOP, err)))
                break;
        }
        progress_show((double)reached_ns / (double)trial->plan->duration_ns, "%s", trial->label);
        /* A short trial is noticed soon, and a long one is not pestered. */
        sleep_ns(min_u64(POLL_MIN_NS + (now_ns - begun_ns) / 16,
                         trial->config->testbed.limits.pause_ns ? POLL_PAUSES_NS : POLL_MAX_NS));
    }
    if (!rc && !trial->virtual_time && trial->fleet->count > 1 && !(rc = sample_clocks(trial, err)))
        record_clocks(trial, elapsed_ns(trial), true);
    return rc;
}

static int run_trial(struct running_trial *trial, struct error *err)
{
    progress_show(-1, "%s: connecting %u QP%s", trial->label, trial->plan->flow_count,
                  plural(trial->plan->flow_count));
    trial->began = false;

    int rc = start(trial, err);

    if (!rc && trial->began && !(rc = await_done(trial, err)))
        rc = perftest_part(trial->fleet, &trial->config->testbed, trial->plan, err);
    if (rc || (rc = ask(trial, OP_DRAIN, err)))
        return rc;
    for (size_t i = 0; i < trial->fleet->count; i++)
        snapshots_prune(trial->fleet->hosts[i].answer.snapshots, trial->plan,
                        &trial->config->testbed, i);
    trial->disturbed = journal_complete_trial(trial->journal, trial->fleet);
    if ((rc = journal_checkpoint(trial->journal, true, err)) ||
        (rc = check_faults(trial->fleet, err)))
        return rc;
    return signals_count() ? error_set(err, -EINTR, "interrupted") : 0;
}

static int run_until_undisturbed(struct running_trial *trial, struct error *err)
{
    uint32_t reruns = trial->config->testbed.tester.reruns;
    int rc;

    for (uint32_t rerun = 0; !(rc = run_trial(trial, err)) && trial->disturbed; rerun++) {
        if (rerun == reruns)
            return error_set(err, -ECHILD,
                             "the end of %s disturbed the trial, which has had the %u reruns that "
                             "tester.reruns allows (invariant no_restart)",
                             trial->disturbed, reruns);
        progress_notice("the end of %s disturbed the trial; it is void, and will be run again",
                        trial->disturbed);
        trial->fleet->signals_heeded = 0;
    }
    return rc;
}

static void tell_of_pwrite(struct experiment *experiment)
{
    for (size_t h = 0; h < experiment->fleet.count; h++) {
        if (!journal_used_pwrite(&experiment->journal, h))
            continue;
        progress_notice("host %s: the kernel or the file system refuses io_uring, so the logger "
                        "uses pwrite, which is slower; tester.io_uring = false says so beforehand",
                        experiment->fleet.hosts[h].name);
        experiment->told_of_pwrite = true;
    }
}

int experiment_trial(struct experiment *experiment, const struct config *config, const char *label,
                     struct error *err)
{
    g_autofree struct plan *plan = g_new(struct plan, 1);
    struct running_trial trial = {
        .fleet = &experiment->fleet,
        .journal = &experiment->journal,
        .config = config,
        .label = label,
        .plan = plan,
        .virtual_time = experiment->virtual_time,
    };
    int rc = plan_compile(&config->scenario, &config->testbed,
                          (uint32_t)experiment_trial_count(experiment), plan, err);

    if (!rc && !(rc = disk_check(config, experiment->folder, err)))
        rc = run_until_undisturbed(&trial, err);
    /* Unless a search chooses it, the next trial would pause the fabric again. */
    if (rc == -ECANCELED && experiment->pause_allowance) {
        experiment->pause_allowance--;
        progress_notice("%s", err->text);
        rc = signals_count() ? error_set(err, -EINTR, "interrupted") : 0;
    }
    if (!rc && config->testbed.tester.io_uring && !experiment->told_of_pwrite)
        tell_of_pwrite(experiment);
    experiment->fleet.signals_heeded = 0;
    return rc;
}
