#include "primary/orchestrator/agent/agent.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "primary/orchestrator/agent/nic_monitor.h"
#include "primary/orchestrator/agent/perftest/perftest_agent.h"
#include "primary/orchestrator/agent/pipeline.h"
#include "primary/orchestrator/agent/upload.h"
#include "primary/orchestrator/checks/host_checks.h"
#include "primary/orchestrator/system/signals.h"

#define IDLE_MS 20

struct agent {
    struct jsonl orchestrator;
    GQueue backlog;  /* requests that wait for their turn */
    json_t *notices; /* for the user, with the next answer */
    struct pipeline pipeline;
    struct nic_monitor nics;
    struct upload upload;
    struct perftest_agent *perftest; /* in place of those three, for a host that runs perftest */
};

/* `quit` overtakes the backlog, so that it ends even a request that hangs: -ESHUTDOWN. */
static int listen_for(struct agent *agent, int timeout_ms, struct error *err)
{
    struct request request = { 0 };

    if (signals_count())
        return error_set(err, -EINTR, "`anytest host` was stopped by %s",
                         signal_name(signals_last()));
    upload_heartbeat(&agent->upload);
    int rc = request_receive(&agent->orchestrator, timeout_ms, &request, err);

    if (rc)
        return rc == -EAGAIN ? 0 : error_set(err, rc, "lost the orchestrator: %s", err->text);
    g_queue_push_tail(&agent->backlog, g_memdup2(&request, sizeof(request)));
    return request.op == OP_QUIT ? -ESHUTDOWN : 0;
}

static int keep_waiting(void *agent, struct error *err)
{
    return listen_for(agent, 0, err);
}

/* A chunk cannot be cut short, but the stages need not wait for a slow connection to take it. */
static int keep_uploading(void *context, struct error *err)
{
    struct agent *agent = context;

    (void)err;
    if (upload_holds_up_stop(&agent->upload))
        pipeline_stop(&agent->pipeline);
    return 0;
}

static int await_request(struct agent *agent, struct error *err)
{
    int rc = 0;

    while (!rc && !agent->backlog.length) {
        rc = agent->perftest ? perftest_agent_release(agent->perftest, IDLE_MS * NS_PER_MS, err)
                             : pipeline_check(&agent->pipeline, err);
        if (!rc && !(rc = listen_for(agent, IDLE_MS, err)) && !agent->backlog.length)
            rc = upload_check_silence(&agent->upload, err);
    }
    return rc;
}

static int start_pipeline(struct agent *agent, const struct request *request,
                          const struct testbed *testbed, const struct host_conf *host,
                          struct answer *answer, struct error *err)
{
    struct pipeline_spec spec = { request, request->folder, testbed, host };
    int rc = 0;

    if (host->launcher == LAUNCHER_PERFTEST) {
        agent->perftest =
            perftest_agent_open(request, testbed, keep_waiting, agent, agent->notices, answer);
        return 0;
    }
    nic_monitor_open(&agent->nics, testbed, host);
    if (host_is_away(host)) {
        rc = upload_open(&agent->upload, &agent->orchestrator, testbed, host, err);
        spec.folder = agent->upload.folder;
    }
    return rc ? rc : pipeline_start(&agent->pipeline, &spec, answer, err);
}

/* `examine` or `start`, which bring a testbed and name this host in it. */
static int answer_as_host(struct agent *agent, const struct request *request, struct answer *answer,
                          struct error *err)
{
    struct config config;
    const struct testbed *testbed = &config.testbed;
    const struct host_conf *host = NULL;
    int rc =
        config_load(&(struct config_request){ .testbed.text = request->testbed }, &config, err);

    if (rc)
        return rc;
    for (size_t i = 0; i < testbed->host_count; i++)
        if (text_is(request->host, testbed->hosts[i].name))
            host = &testbed->hosts[i];
    if (!host)
        rc = error_set(err, -EINVAL, "the testbed has no host \"%s\"", request->host);
    else if (request->op == OP_EXAMINE)
        answer->facts = checks_answer(testbed, host, request->discover);
    else
        rc = start_pipeline(agent, request, testbed, host, answer, err);
    config_free(&config);
    return rc;
}

static int answer_first(struct agent *agent, const struct request *request, struct answer *answer,
                        struct error *err)
{
    if (request->op == OP_EXAMINE)
        return answer_as_host(agent, request, answer, err);
    if (request->op == OP_SURVEY)
        return inventory_answer(&answer->facts, err);
    if (request->op == OP_COLLECT) {
        int rc = upload_reopen(&agent->upload, &agent->orchestrator, request->folder, err);

        upload_close(&agent->upload);
        return rc;
    }
    if (request->op != OP_START)
        return error_set(err, -EPROTO, "the first message must be `start`");
    if (strcmp(request->version, ANYTEST_VERSION) != 0)
        return error_set(err, -EPROTO,
                         "it has Anytest " ANYTEST_VERSION ", and the orchestrator \"%s\"; "
                         "install the same version on both",
                         request->version);
    return answer_as_host(agent, request, answer, err);
}

static int answer_next(struct agent *agent, const struct request *request, struct answer *answer,
                       struct error *err)
{
    if (agent->perftest)
        return perftest_agent_ask(agent->perftest, request, answer, err);
    if (request->op == OP_ARM)
        nic_monitor_arm(&agent->nics);
    int rc = pipeline_ask(&agent->pipeline, request, answer, err);

    if (rc)
        return rc;
    nic_monitor_add(&agent->nics, answer);
    return upload_before_answer(&agent->upload, request->op, err);
}

/* Our own notices go before the primary's. */
static int send_answer(struct agent *agent, enum op op, struct answer *answer, struct error *err)
{
    json_array_extend(agent->notices, answer->notices);
    json_decref(answer->notices);
    answer->notices = json_copy(agent->notices);
    json_array_clear(agent->notices);
    answer->op = op;
    return answer_send(&agent->orchestrator, answer, err);
}

static void free_queued(void *request)
{
    request_free(request);
    g_free(request);
}

static int serve(struct agent *agent, struct error *err)
{
    int rc = 0;

    for (bool first = true; !rc && !(rc = await_request(agent, err)); first = false) {
        struct request *request = g_queue_pop_head(&agent->backlog);
        ANSWER_SCOPED struct answer answer = { 0 };

        rc = (first ? answer_first : answer_next)(agent, request, &answer, err);
        if (!rc)
            rc = send_answer(agent, request->op, &answer, err);
        free_queued(request);
    }
    return rc;
}

int agent_serve(void)
{
    json_auto_t *notices = json_array();
    struct agent agent = {
        .orchestrator = { STDIN_FILENO, STDOUT_FILENO, .keep_waiting = keep_uploading,
                          .context = &agent },
        .notices = notices,
        .pipeline = pipeline_new(keep_waiting, &agent, notices),
    };
    struct error err, unheard;

    /* We must outlive whatever kills the orchestrator's group. It fails if we lead one already. */
    setsid();
    /* If we are frozen when the orchestrator hangs up on sshd, its end thaws us to clear up. */
    prctl(PR_SET_PDEATHSIG, SIGCONT);
    signals_catch();
    bool quit = serve(&agent, &err) == -ESHUTDOWN;

    /* Said at once, asked or not, so that the other hosts stop too. */
    if (!quit && answer_send(&agent.orchestrator, &(struct answer){ .error = err.text }, &unheard))
        fprintf(stderr, "anytest host: %s\n", err.text);
    perftest_agent_close(agent.perftest);
    pipeline_stop(&agent.pipeline);
    upload_close(&agent.upload);
    if (quit || json_array_size(notices))
        answer_send(&agent.orchestrator, &(struct answer){ OP_QUIT, .notices = notices }, &unheard);
    nic_monitor_close(&agent.nics);
    g_queue_clear_full(&agent.backlog, free_queued);
    jsonl_close(&agent.orchestrator);
    return quit ? EXIT_CLEAN : EXIT_NO_VERDICT;
}
