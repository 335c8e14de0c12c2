#include "primary/orchestrator/run/fleet.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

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
static char *pipeline_name(const struct testbed *testbed, size_t index, const char *run_name)
{
    for (size_t i = 0; i < index; i++)
        if (may_share_machine(&testbed->hosts[i]) && may_share_machine(&testbed->hosts[index]))
            return g_strdup_printf("%.36s.%zu", run_name, index);
    return g_strdup(run_name);
}

static int start_next_host(struct fleet *fleet, const struct launch_site *site,
                           const char *run_name, const char *testbed_text, struct error *err)
{
    const struct host_conf *conf = &site->config->testbed.hosts[fleet->count];
    g_autofree char *name = pipeline_name(&site->config->testbed, fleet->count, run_name);
    struct request request = {
        .op = OP_START,
        .host = conf->name,
        .testbed = testbed_text,
        .name = name,
        .version = ANYTEST_VERSION,
        .folder = host_is_away(conf) ? "" : site->folder,
        .generation = fleet->generation,
        .attach = fleet->attach,
    };

    struct host_connection *host = &fleet->hosts[fleet->count++];
    int rc = connection_open(host, site, conf, name, err);

    return rc ? rc : connection_ask(host, &request, err);
}

int fleet_start(struct fleet *fleet, const struct config *config, const char *name,
                const char *folder, struct error *err)
{
    struct launch_site site = { .config = config, .folder = folder, .lab = &fleet->lab };
    g_autofree char *testbed_text = config_text(config, CONFIG_TESTBED);

    /* So that the stages of a host that was killed come to us, and we can see them gone. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    fleet->hosts = g_new0(struct host_connection, config->testbed.host_count);
    fleet->lease_ns = config->testbed.tester.lease_ns;
    int rc = deploy(&config->testbed, NULL, err);

    while (!rc && fleet->count < config->testbed.host_count)
        rc = start_next_host(fleet, &site, name, testbed_text, err);
    if (!rc)
        rc = fleet_gather(fleet, OP_START, err);
    EACH_HOST (host, fleet)
        if (!rc && host->away)
            rc = download_expect(&host->download, &host->answer, err);
    return rc;
}

int fleet_fetch(const struct launch_site *site, const char *left_folder, struct error *err)
{
    struct host_connection *host = g_new0(struct host_connection, 1);
    struct fleet fleet = { .hosts = host };
    int rc = deploy(&site->config->testbed, NULL, err);

    fleet.count = !rc;
    if (!rc && !(rc = connection_open(host, site, site->config->testbed.hosts, "collect", err))) {
        host->started = true; /* long ago, so its note must stay if this fails */
        rc = fleet_ask(&fleet, (struct request){ OP_COLLECT, .folder = left_folder }, err);
    }
    if (!rc && !host->download.complete)
        rc = error_set(err, -EIO, "host %s could not send all; see logs/%s-host.log", host->name,
                       host->name);
    fleet_stop(&fleet);
    return rc;
}

static int poll_host(struct host_connection *host, enum op op, struct error *err)
{
    unsigned limit_s = op == OP_STATUS ? PROMPT_ANSWER_S : SLOW_ANSWER_S;
    int rc = connection_poll(host, op == OP_STATUS || op == OP_RUN || op == OP_STOP, err);

    if (rc || (host->away && !host->heard_ns)) /* it may be in Slurm's queue */
        return rc;
    if (!host->started)
        limit_s = host->launcher->start_s;
    if (host->awaited && awake_ns() > host->awaited_ns + limit_s * NS_PER_S)
        return error_set(err, -ETIMEDOUT, "host %s did not answer `%s` within %u s", host->name,
                         op_name(op), limit_s);
    return 0;
}

static bool one_is_awaited(const struct fleet *fleet)
{
    EACH_HOST (host, fleet)
        if (host->awaited)
            return true;
    return false;
}

static int renew_leases(struct fleet *fleet, struct error *err)
{
    int rc = 0;

    /* A late host may be cut off. If no lease is renewed, all stop sending when it does. */
    EACH_HOST (host, fleet)
        if (host->away && host->unanswered &&
            monotonic_ns() - host->renewed_ns > fleet->lease_ns / LEASE_SHARE)
            return 0;
    EACH_HOST (host, fleet)
        if (!rc && monotonic_ns() - host->renewed_ns >= RENEW_MS * NS_PER_MS)
            rc = connection_renew_lease(host, err);
    return rc;
}

int fleet_gather(struct fleet *fleet, enum op op, struct error *err)
{
    struct pollfd fds[TESTBED_HOSTS_MAX];
    int rc = 0;

    for (size_t i = 0; i < fleet->count; i++)
        fds[i] = (struct pollfd){ .fd = fleet->hosts[i].channel.in_fd, .events = POLLIN };
    while (!rc && one_is_awaited(fleet)) {
        if (signals_count() > fleet->signals_heeded || signals_overdue(STOP_DRAIN))
            return error_set(err, -EINTR, "interrupted");
        for (size_t i = 0; signals_count() && i < fleet->count; i++)
            frozen_thaw(fleet->hosts[i].process.pid);
        progress_tick();
        rc = renew_leases(fleet, err);
        if (!rc)
            poll(fds, fleet->count, RENEW_MS);
        for (size_t i = 0; !rc && i < fleet->count; i++)
            rc = poll_host(&fleet->hosts[i], op, err);
    }
    return rc;
}

int fleet_ask(struct fleet *fleet, struct request request, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < fleet->count; i++)
        rc = connection_ask(&fleet->hosts[i], &request, err);
    return rc ? rc : fleet_gather(fleet, request.op, err);
}

void fleet_add_ends(const struct fleet *fleet, enum op op, GArray *ends)
{
    EACH_HOST (host, fleet)
        if (host->answer.op == op && host->answer.ends)
            g_array_append_vals(ends, host->answer.ends->data, host->answer.ends->len);
}

/* Whether all ended in time. Unless `hurried`, the time counts from the latest upload. */
static bool await_exits(struct fleet *fleet, bool hurried)
{
    for (uint64_t since_ns = awake_ns();; progress_tick()) {
        struct pollfd fds[TESTBED_HOSTS_MAX];
        nfds_t uploading = 0;
        bool all = true;

        EACH_HOST (host, fleet) {
            if (connection_has_ended(host))
                continue;
            all = false;
            if (host->away && !host->output_closed)
                fds[uploading++] = (struct pollfd){ .fd = host->channel.in_fd, .events = POLLIN };
            if (host->away && !hurried)
                since_ns = max_u64(since_ns, host->awaited_ns);
        }
        if (all || awake_ns() > since_ns + (hurried ? HURRIED_QUIT_NS : QUIT_NS) ||
            signals_overdue(hurried ? STOP_TERM : STOP_QUIT) || (!hurried && signals_count() > 1))
            return all;
        poll(fds, uploading, EXIT_POLL_MS); /* SIGCHLD cuts it short */
    }
}

void fleet_stop(struct fleet *fleet)
{
    if (!fleet->hosts)
        return;
    EACH_HOST (host, fleet)
        connection_quit(host);
    if (!await_exits(fleet, false)) {
        EACH_HOST (host, fleet)
            process_signal(&host->process, SIGTERM);
        await_exits(fleet, true);
    }
    EACH_HOST (host, fleet)
        connection_close(host);
    scratch_remove(&fleet->lab);
    g_clear_pointer(&fleet->hosts, g_free);
    fleet->count = 0;
}
