#include "primary/orchestrator/run/fleet.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "common/util/member.h"
#include "primary/orchestrator/remote/deploy.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define RENEW_MS 50
#define EXIT_POLL_MS 20
#define PROMPT_ANSWER_S 30
#define SLOW_ANSWER_S 600 /* a NIC takes minutes over tens of thousands of QPs */
#define QUIT_NS (30 * NS_PER_S)
#define HURRIED_QUIT_NS NS_PER_S
#define LEASE_SHARE 4 /* of the lease, for which a host may be late before the others stop too */

/* Two logins, or two of Slurm's nodes, may well be one machine. */
static bool may_share_machine(const struct host_conf *host)
{
    return launcher_of(host)->shares_machine || host_is_away(host);
}

/* Pipelines that share a machine need names of their own; the first has the run's. */
static void name_pipeline(const struct testbed *testbed, size_t index, const char *run_name,
                          char name[RUNTIME_NAME_MAX])
{
    size_t before = 0;

    for (size_t i = 0; i < index; i++)
        before += may_share_machine(&testbed->hosts[i]);
    if (before && may_share_machine(&testbed->hosts[index]))
        snprintf(name, RUNTIME_NAME_MAX, "%.36s.%u", run_name, (unsigned)(index % 100));
    else
        snprintf(name, RUNTIME_NAME_MAX, "%s", run_name);
}

static int start_host(struct fleet *fleet, const struct launch_site *site, const char *run_name,
                      const char *testbed_text, struct error *err)
{
    const struct testbed *testbed = &site->config->testbed;
    size_t index = fleet->count++;
    struct remote *host = &fleet->hosts[index];
    char name[RUNTIME_NAME_MAX];

    name_pipeline(testbed, index, run_name, name);
    int rc = remote_launch(host, site, &testbed->hosts[index], name, err);

    if (rc)
        return rc;
    if (host->launcher->patience)
        progress_notice("%s", host->launcher->patience);
    json_t *request = json_pack("{ssssssssssss}", "op", "start", "name", name, "host", host->name,
                                "testbed", testbed_text, "folder", host->away ? "" : site->folder,
                                "version", ANYTEST_VERSION);

    if (!request)
        return error_set(err, -EILSEQ, "the path of the run's folder is not UTF-8; choose another");
    json_object_set_new(request, "generation", json_integer(fleet->generation));
    json_object_set_new(request, "attach", json_boolean(fleet->attach));
    return remote_ask(host, request, err);
}

int fleet_start(struct fleet *fleet, const struct config *config, const char *name,
                const char *folder, struct error *err)
{
    struct launch_site site = { .config = config, .folder = folder, .lab = &fleet->lab };
    char *testbed_text = config_text(config, CONFIG_TESTBED);
    int rc = 0;

    /* So that the stages of a host that was killed come to us, and we can see them gone. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    fleet->hosts = calloc(config->testbed.host_count, sizeof(*fleet->hosts));
    if (!fleet->hosts || !testbed_text)
        rc = error_set(err, -ENOMEM, "out of memory");
    fleet->lease_ns = config->testbed.tester.lease_ns;
    if (!rc)
        rc = distribute(&site, NULL, err);
    while (!rc && fleet->count < config->testbed.host_count)
        rc = start_host(fleet, &site, name, testbed_text, err);
    free(testbed_text);
    if (!rc)
        rc = fleet_gather(fleet, "start", err);
    for (struct remote *host = fleet->hosts; !rc && host < fleet->hosts + fleet->count; host++)
        if (host->away)
            rc = intake_expect(&host->intake, json_object_get(host->answer, "streams"), err);
    return rc;
}

int fleet_fetch(const struct launch_site *site, const char *depot, struct error *err)
{
    struct fleet fleet = { .hosts = calloc(1, sizeof(*fleet.hosts)) };
    int rc = fleet.hosts ? distribute(site, NULL, err) : error_set(err, -ENOMEM, "out of memory");

    if (!rc)
        rc = remote_launch(&fleet.hosts[fleet.count++], site, site->config->testbed.hosts,
                           "collect", err);
    if (!rc) {
        fleet.hosts->started = true; /* long ago */
        rc = fleet_ask(&fleet, json_pack("{ss ss}", "op", "collect", "depot", depot), err);
    }
    if (!rc && !fleet.hosts->intake.whole)
        rc = error_set(err, -EIO, "host %s could not send all; see logs/%s-host.log",
                       fleet.hosts->name, fleet.hosts->name);
    fleet_stop(&fleet);
    return rc;
}

static int tend(struct remote *host, const char *op, struct error *err)
{
    unsigned limit_s = strcmp(op, "status") == 0 ? PROMPT_ANSWER_S : SLOW_ANSWER_S;
    uint64_t now_ns = monotonic_ns(); /* read first, lest our own suspension count against it */
    bool prompt = !strcmp(op, "status") || !strcmp(op, "run") || !strcmp(op, "stop");
    int rc = remote_collect(host, err);

    if (rc || (rc = remote_check_silence(host, now_ns, prompt, err)))
        return rc;
    if (host->away && !host->heard_ns) /* it may be in Slurm's queue */
        return 0;
    if (!host->started)
        limit_s = host->launcher->start_s;
    if (host->wanted && awake_ns() > host->awaited_ns + limit_s * NS_PER_S)
        return error_set(err, -ETIMEDOUT, "host %s did not answer `%s` within %u s", host->name, op,
                         limit_s);
    return 0;
}

static bool fleet_waits(const struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++) {
        if (fleet->hosts[i].wanted)
            return true;
    }
    return false;
}

/* If it is cut off, its lease is running out; left alone, the others' run out with it. */
static bool one_is_late(const struct fleet *fleet)
{
    for (const struct remote *host = fleet->hosts; host < fleet->hosts + fleet->count; host++)
        if (host->away && host->unanswered &&
            monotonic_ns() - host->renewed_ns > fleet->lease_ns / LEASE_SHARE)
            return true;
    return false;
}

static int renew_leases(struct fleet *fleet, struct error *err)
{
    int rc = 0;

    if (one_is_late(fleet))
        return 0;
    for (size_t i = 0; !rc && i < fleet->count; i++) {
        if (monotonic_ns() - fleet->hosts[i].renewed_ns >= RENEW_MS * NS_PER_MS)
            rc = remote_renew_lease(&fleet->hosts[i], err);
    }
    return rc;
}

int fleet_gather(struct fleet *fleet, const char *op, struct error *err)
{
    struct pollfd fds[TESTBED_HOSTS_MAX];
    int rc = 0;

    for (size_t i = 0; i < fleet->count; i++)
        fds[i] = (struct pollfd){ .fd = fleet->hosts[i].channel.in_fd, .events = POLLIN };
    while (!rc && fleet_waits(fleet)) {
        if (signals_count() > fleet->signals_heeded || signals_overdue(STOP_DRAIN))
            return error_set(err, -EINTR, "interrupted");
        for (size_t i = 0; signals_count() && i < fleet->count; i++)
            frozen_thaw(fleet->hosts[i].process.pid);
        progress_tick();
        rc = renew_leases(fleet, err);
        if (!rc)
            poll(fds, fleet->count, RENEW_MS);
        for (size_t i = 0; !rc && i < fleet->count; i++)
            rc = tend(&fleet->hosts[i], op, err);
    }
    return rc;
}

int fleet_ask(struct fleet *fleet, json_t *request, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < fleet->count; i++)
        rc = remote_ask(&fleet->hosts[i], json_incref(request), err);
    if (!rc)
        rc = fleet_gather(fleet, member_text(request, "op"), err);
    json_decref(request);
    return rc;
}

/* Whether all ended in time. Unless `hurried`, it counts from the last that a host shipped. */
static bool await_exits(struct fleet *fleet, bool hurried)
{
    for (uint64_t since_ns = awake_ns();; progress_tick()) {
        struct pollfd fds[TESTBED_HOSTS_MAX];
        nfds_t shipping = 0;
        bool all = true;

        for (struct remote *host = fleet->hosts; host < fleet->hosts + fleet->count; host++) {
            if (remote_part(host))
                continue;
            all = false;
            if (host->away && !host->mute)
                fds[shipping++] = (struct pollfd){ .fd = host->channel.in_fd, .events = POLLIN };
            if (host->away && !hurried)
                since_ns = max_u64(since_ns, host->awaited_ns);
        }
        if (all || awake_ns() > since_ns + (hurried ? HURRIED_QUIT_NS : QUIT_NS) ||
            signals_overdue(hurried ? STOP_TERM : STOP_QUIT) || (!hurried && signals_count() > 1))
            return all;
        poll(fds, shipping, EXIT_POLL_MS); /* SIGCHLD cuts it short */
    }
}

void fleet_stop(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++)
        remote_quit(&fleet->hosts[i]);
    if (!await_exits(fleet, false)) {
        for (size_t i = 0; i < fleet->count; i++)
            process_signal(&fleet->hosts[i].process, SIGTERM);
        await_exits(fleet, true);
    }
    for (size_t i = 0; i < fleet->count; i++)
        remote_close(&fleet->hosts[i]);
    scratch_remove(&fleet->lab);
    free(fleet->hosts);
    fleet->hosts = NULL;
    fleet->count = 0;
}
