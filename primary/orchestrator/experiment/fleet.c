#include "primary/orchestrator/experiment/fleet.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "primary/orchestrator/experiment/progress.h"
#include "primary/orchestrator/system/message.h"
#include "primary/orchestrator/system/signals.h"

#define RENEW_MS 50
#define PROMPT_ANSWER_S 30
#define SLOW_ANSWER_S 600 /* a NIC takes minutes over tens of thousands of QPs */
#define QUIT_NS (30 * NS_PER_S)
#define HURRIED_QUIT_NS NS_PER_S

/* Pipelines that share a machine need names of their own; the first has the run's. */
static void name_pipeline(const struct testbed *testbed, size_t index, const char *run_name,
                          char name[RUNTIME_NAME_MAX])
{
    size_t before = 0;

    for (size_t i = 0; i < index; i++)
        before += launcher_of(&testbed->hosts[i])->shares_machine;
    if (before && launcher_of(&testbed->hosts[index])->shares_machine)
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
    json_t *request =
        json_pack("{ssssssssssss}", "op", "start", "name", name, "host", host->name, "testbed",
                  testbed_text, "folder", site->folder, "version", ANYTEST_VERSION);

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
    while (!rc && fleet->count < config->testbed.host_count)
        rc = start_host(fleet, &site, name, testbed_text, err);
    free(testbed_text);
    return rc ? rc : fleet_gather(fleet, "start", err);
}

static int tend(struct remote *host, const char *op, struct error *err)
{
    unsigned limit_s = strcmp(op, "status") == 0 ? PROMPT_ANSWER_S : SLOW_ANSWER_S;
    uint64_t now_ns = monotonic_ns(); /* read first, lest our own suspension count against it */
    int rc = remote_collect(host, err);

    if (rc)
        return rc;
    if (!host->started)
        limit_s = host->launcher->start_s;
    if (host->wanted && now_ns - host->asked_ns > limit_s * NS_PER_S)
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

static int renew_leases(struct fleet *fleet, struct error *err)
{
    int rc = 0;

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
        if (signals_count() > fleet->signals_heeded)
            return error_set(err, -EINTR, "interrupted");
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
        rc = fleet_gather(fleet, message_text(request, "op"), err);
    json_decref(request);
    return rc;
}

/* Whether all ended in time, and before more than `signals` requests to stop had come. */
static bool await_exits(struct fleet *fleet, uint64_t timeout_ns, int signals)
{
    uint64_t deadline_ns = monotonic_ns() + timeout_ns;

    for (size_t i = 0; i < fleet->count; i++) {
        while (!process_wait(&fleet->hosts[i].process, RENEW_MS * NS_PER_MS)) {
            if (monotonic_ns() > deadline_ns || signals_count() > signals)
                return false;
            progress_tick();
        }
    }
    return true;
}

void fleet_stop(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++)
        remote_quit(&fleet->hosts[i]);
    if (!await_exits(fleet, QUIT_NS, 1)) {
        for (size_t i = 0; i < fleet->count; i++)
            process_signal(&fleet->hosts[i].process, SIGTERM);
        await_exits(fleet, HURRIED_QUIT_NS, INT_MAX);
    }
    for (size_t i = 0; i < fleet->count; i++)
        remote_close(&fleet->hosts[i]);
    scratch_remove(&fleet->lab);
    free(fleet->hosts);
    fleet->hosts = NULL;
    fleet->count = 0;
}
