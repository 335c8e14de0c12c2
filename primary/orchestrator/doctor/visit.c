#include "primary/orchestrator/doctor/visit.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "primary/orchestrator/remote/connection.h"
#include "primary/orchestrator/remote/deploy.h"
#include "primary/orchestrator/run/claim.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define TICK_NS (5 * NS_PER_MS)
#define QUIT_NS (10 * NS_PER_S)

struct round {
    const struct testbed *testbed;
    struct remote remotes[TESTBED_HOSTS_MAX];
    bool launched[TESTBED_HOSTS_MAX];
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

static void ask(struct round *round, const struct launch_site *site, size_t index, json_t *request)
{
    const struct host_conf *host = &round->testbed->hosts[index];
    struct remote *remote = &round->remotes[index];
    char name[RUNTIME_NAME_MAX];

    if (*round->problems[index].text || !can_be_asked(round->testbed, host))
        return;
    snprintf(name, sizeof(name), "visit-%d", (int)getpid());
    round->launched[index] = true;
    if (remote_launch(remote, site, host, name, &round->problems[index]))
        return;
    if (remote->launcher->patience)
        progress_notice("%s", remote->launcher->patience);
    json_object_set_new(request, "host", json_string(host->name));
    remote_ask(remote, json_incref(request), &round->problems[index]);
}

static bool is_awaited(struct round *round, size_t index)
{
    struct remote *remote = &round->remotes[index];
    uint64_t now_ns = monotonic_ns();
    struct error err;

    if (!round->launched[index] || *round->problems[index].text || !remote->wanted)
        return false;
    if (remote_collect(remote, &err) || remote_check_silence(remote, now_ns, false, &err))
        round->problems[index] = err;
    else if (remote->wanted &&
             now_ns - min_u64(now_ns, remote->asked_ns) > remote->launcher->start_s * NS_PER_S)
        error_format(&round->problems[index], "it did not answer within %u s",
                     remote->launcher->start_s);
    return true;
}

static int await_answers(struct round *round, struct error *err)
{
    for (bool waiting = true; waiting; sleep_ns(TICK_NS)) {
        if (signals_count())
            return error_set(err, -EINTR, "interrupted");
        progress_tick();
        waiting = false;
        for (size_t i = 0; i < round->testbed->host_count; i++)
            waiting |= is_awaited(round, i);
    }
    return 0;
}

/* None leaves before all have answered: the lab's namespace ends with its guest. */
static void leave(struct round *round, struct visit *visits)
{
    uint64_t deadline_ns = monotonic_ns() + QUIT_NS;

    for (size_t i = 0; i < round->testbed->host_count; i++) {
        visits[i] = (struct visit){ json_incref(round->remotes[i].answer), round->problems[i] };
        if (round->launched[i])
            remote_quit(&round->remotes[i]);
    }
    for (size_t i = 0; i < round->testbed->host_count; i++) {
        if (!round->launched[i])
            continue;
        process_wait(&round->remotes[i].process,
                     deadline_ns - min_u64(deadline_ns, monotonic_ns()));
        remote_close(&round->remotes[i]);
    }
}

static int make_round(const struct config *config, json_t *request, struct round *round,
                      struct visit *visits, struct error *err)
{
    struct scratch logs, lab = { 0 };
    char folder[PATH_MAX];
    struct launch_site site = { .config = config, .folder = folder, .lab = &lab };
    int rc = scratch_create(&logs, err);

    if (!rc && !(rc = claim_folder(logs.path, "", folder, err)))
        rc = distribute(&site, round->problems, err);
    for (size_t i = 0; !rc && i < config->testbed.host_count; i++)
        ask(round, &site, i, request);
    if (!rc)
        rc = await_answers(round, err);
    leave(round, visits);
    scratch_remove(&lab);
    scratch_remove(&logs);
    return rc;
}

int visit_hosts(const struct config *config, json_t *request, struct visit **visits,
                struct error *err)
{
    struct round *round = calloc(1, sizeof(*round));
    char *testbed = config_text(config, CONFIG_TESTBED);
    int rc;

    *visits = calloc(config->testbed.host_count, sizeof(**visits));
    if (round && testbed && *visits) {
        round->testbed = &config->testbed;
        json_object_set_new(request, "testbed", json_string(testbed));
        progress_show(-1, "asking %zu host%s", config->testbed.host_count,
                      config->testbed.host_count == 1 ? "" : "s");
        rc = make_round(config, request, round, *visits, err);
        progress_clear();
    } else {
        rc = error_set(err, -ENOMEM, "out of memory");
    }
    if (rc)
        visits_free(*visits, config->testbed.host_count);
    json_decref(request);
    free(testbed);
    free(round);
    return rc;
}

void visits_free(struct visit *visits, size_t count)
{
    for (size_t i = 0; visits && i < count; i++)
        json_decref(visits[i].answer);
    free(visits);
}
