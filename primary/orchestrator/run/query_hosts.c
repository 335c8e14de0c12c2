#include "primary/orchestrator/run/query_hosts.h"

#include <errno.h>
#include <unistd.h>

#include "common/util/arena.h"
#include "common/util/text.h"
#include "primary/orchestrator/remote/connection.h"
#include "primary/orchestrator/remote/deploy.h"
#include "primary/orchestrator/run/claim.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define TICK_NS (5 * NS_PER_MS)
#define QUIT_NS (10 * NS_PER_S)

struct host_query {
    size_t count;
    struct host_connection hosts[TESTBED_HOSTS_MAX]; /* with no launcher: not asked */
    struct error problems[TESTBED_HOSTS_MAX];
};

/* The lab's namespace comes with its guest, and under perftest only a trial boots that. */
static bool can_be_asked(const struct testbed *testbed, const struct host_conf *host)
{
    bool guest = false;

    for (size_t i = 0; i < testbed->host_count; i++)
        guest |= testbed->hosts[i].launcher == LAUNCHER_LAB_GUEST;
    return host->launcher != LAUNCHER_PERFTEST && (host->launcher != LAUNCHER_LAB || guest);
}

static void ask_all(struct host_query *query, const struct launch_site *site,
                    struct request request)
{
    const struct testbed *testbed = &site->config->testbed;
    g_autofree char *name = g_strdup_printf("query-%d", (int)getpid());
    g_autofree char *testbed_text = config_text(site->config, CONFIG_TESTBED);

    request.testbed = testbed_text;
    for (size_t i = 0; i < query->count; i++) {
        struct error *problem = &query->problems[i];

        request.host = testbed->hosts[i].name;
        if (!*problem->text && can_be_asked(testbed, &testbed->hosts[i]) &&
            !connection_open(&query->hosts[i], site, &testbed->hosts[i], name, problem))
            connection_ask(&query->hosts[i], &request, problem);
    }
}

static bool is_awaited(struct host_connection *host, struct error *problem)
{
    struct error err;

    if (*problem->text || !host->awaited)
        return false;
    if (connection_poll(host, false, &err))
        *problem = err;
    else if (host->awaited && awake_ns() - host->awaited_ns > host->launcher->start_s * NS_PER_S)
        error_format(problem, "it did not answer within %u s", host->launcher->start_s);
    return true;
}

static int await_answers(struct host_query *query, struct error *err)
{
    for (bool waiting = true; waiting; sleep_ns(TICK_NS)) {
        if (signals_count())
            return error_set(err, -EINTR, "interrupted");
        progress_tick();
        waiting = false;
        for (size_t i = 0; i < query->count; i++)
            waiting |= is_awaited(&query->hosts[i], &query->problems[i]);
    }
    return 0;
}

/* No host leaves before all have answered, because the lab's namespace ends with its guest. */
static void leave(struct host_query *query, struct host_answer *answers)
{
    uint64_t deadline_ns = monotonic_ns() + QUIT_NS;

    for (size_t i = 0; i < query->count; i++) {
        answers[i] = (struct host_answer){ arena_json(json_incref(query->hosts[i].answer.facts)),
                                           query->problems[i] };
        connection_quit(&query->hosts[i]);
    }
    for (struct host_connection *host = query->hosts; host < query->hosts + query->count; host++) {
        process_wait_until(&host->process, deadline_ns);
        if (host->launcher)
            connection_close(host);
    }
}

int query_hosts(const struct config *config, struct request request,
                struct host_answer answers[TESTBED_HOSTS_MAX], struct error *err)
{
    struct host_query *query = g_new0(struct host_query, 1);
    struct scratch logs, lab = { 0 };
    char folder[PATH_MAX];

    query->count = config->testbed.host_count;
    progress_show(-1, "asking %zu host%s", query->count, plural(query->count));
    int rc = scratch_create(&logs, err);

    if (!rc && !(rc = claim_folder(logs.path, "", folder, err)) &&
        !(rc = deploy(&config->testbed, query->problems, err))) {
        ask_all(query, &(struct launch_site){ config, folder, &lab }, request);
        rc = await_answers(query, err);
    }
    leave(query, answers);
    scratch_remove(&lab);
    scratch_remove(&logs);
    progress_clear();
    g_free(query);
    return rc;
}
