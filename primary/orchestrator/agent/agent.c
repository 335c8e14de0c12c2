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
#include "primary/orchestrator/system/message.h"
#include "primary/orchestrator/system/signals.h"

#define IDLE_MS 20

struct host {
    struct jsonl orchestrator;
    json_t *backlog; /* requests that wait for their turn */
    struct pipeline pipeline;
    struct witness witness;
    struct stand_in *stand_in; /* in place of both, for a host that runs perftest */
    struct depot depot;
};

/* `quit` overtakes the backlog, so that it ends even a request that hangs: -ESHUTDOWN. */
static int listen_for(struct host *host, int timeout_ms, struct error *err)
{
    char name[SIGNAL_NAME_MAX];
    json_t *request;

    if (signals_count())
        return error_set(err, -EINTR, "`anytest host` was stopped by %s",
                         signal_name(signals_last(), name));
    depot_beat(&host->depot);
    int rc = jsonl_receive(&host->orchestrator, timeout_ms, &request, err);

    if (rc)
        return rc == -EAGAIN ? 0 : error_set(err, rc, "lost the orchestrator: %s", err->text);
    if (member_is(request, "op", "quit")) {
        json_decref(request);
        return -ESHUTDOWN;
    }
    if (json_array_append_new(host->backlog, request))
        return error_set(err, -ENOMEM, "out of memory");
    return 0;
}

static int keep_waiting(void *host, struct error *err)
{
    return listen_for(host, 0, err);
}

/* A parcel cannot be cut short, but the stages need not wait for a slow connection to take it. */
static int keep_shipping(void *context, struct error *err)
{
    struct host *host = context;

    (void)err;
    if (depot_holds_up_stop(&host->depot))
        pipeline_stop(&host->pipeline);
    return 0;
}

static int next_request(struct host *host, json_t **request, struct error *err)
{
    while (!json_array_size(host->backlog)) {
        int rc = host->stand_in ? stand_in_tend(host->stand_in, IDLE_MS * NS_PER_MS, err)
                                : pipeline_check(&host->pipeline, err);

        if (rc || (rc = listen_for(host, IDLE_MS, err)) ||
            (!json_array_size(host->backlog) && (rc = depot_check_silence(&host->depot, err))))
            return rc;
    }
    *request = json_incref(json_array_get(host->backlog, 0));
    json_array_remove(host->backlog, 0);
    return 0;
}

static int start_pipeline(struct host *host, const json_t *request, const struct testbed *testbed,
                          json_t **answer, struct error *err)
{
    struct pipeline *pipeline = &host->pipeline;
    struct pipeline_spec spec = {
        .name = member_text(request, "name"),
        .folder = member_text(request, "folder"),
        .testbed_text = member_text(request, "testbed"),
        .testbed = testbed,
        .generation = (unsigned)member_count(request, "generation"),
        .attach = member_flag(request, "attach"),
    };

    for (size_t i = 0; i < testbed->host_count; i++) {
        if (member_is(request, "host", testbed->hosts[i].name))
            spec.host = &testbed->hosts[i];
    }
    if (!spec.host)
        return error_set(err, -EINVAL, "the testbed has no host \"%s\"",
                         member_text(request, "host"));
    if (spec.host->launcher == LAUNCHER_PERFTEST)
        return stand_in_open(request, testbed, keep_waiting, host, &host->stand_in, answer, err);
    if (witness_open(&host->witness, testbed, spec.host))
        return error_set(err, -ENOMEM, "out of memory");
    int rc = 0;

    if (host_is_away(spec.host)) {
        rc = depot_open(&host->depot, &host->orchestrator, testbed, spec.host, err);
        spec.folder = host->depot.folder;
    }
    if (rc || (rc = pipeline_start(pipeline, &spec, answer, err)))
        return rc;
    json_object_set_new(*answer, "mode", json_string(pipeline->solo ? "solo" : "processes"));
    if (pipeline->notice.text[0])
        json_object_set_new(*answer, "notice", message_of_error(pipeline->notice));
    return 0;
}

static int collect(struct host *host, const char *name, json_t **answer, struct error *err)
{
    int rc = depot_reopen(&host->depot, &host->orchestrator, name, err);

    depot_close(&host->depot);
    *answer = rc ? NULL : json_pack("{sb}", "ok", 1);
    return rc;
}

static int start(struct host *host, json_t *request, json_t **answer, struct error *err)
{
    struct config_request source = { .testbed.text = member_text(request, "testbed") };
    struct config config;
    int rc;

    if (member_is(request, "op", "collect"))
        rc = collect(host, member_text(request, "depot"), answer, err);
    else if (member_is(request, "op", "examine"))
        rc = checks_answer(member_text(request, "testbed"), member_text(request, "host"),
                           member_flag(request, "discover"), answer, err);
    else if (member_is(request, "op", "survey"))
        rc = inventory_answer(answer, err);
    else if (!member_is(request, "op", "start"))
        rc = error_set(err, -EPROTO, "the first message must be `start`");
    else if (!member_is(request, "version", ANYTEST_VERSION))
        rc = error_set(err, -EPROTO,
                       "it has Anytest " ANYTEST_VERSION ", and the orchestrator \"%s\"; "
                       "install the same version on both",
                       member_text(request, "version"));
    else if (!(rc = config_load(&source, &config, err))) {
        rc = start_pipeline(host, request, &config.testbed, answer, err);
        config_free(&config);
    }
    json_decref(request);
    return rc;
}

static int pass_on(struct host *host, json_t *request, json_t **answer, struct error *err)
{
    if (host->stand_in)
        return stand_in_ask(host->stand_in, request, answer, err);

    json_t *op = json_string(member_text(request, "op"));

    witness_request(&host->witness, json_string_value(op));
    int rc = pipeline_ask(&host->pipeline, request, answer, err);

    if (!rc)
        witness_answer(&host->witness, json_string_value(op), *answer);
    if (!rc && (rc = depot_answer(&host->depot, json_string_value(op), err)))
        json_decref(*answer);
    json_decref(op);
    return rc;
}

static int serve(struct host *host, struct error *err)
{
    for (bool started = false;; started = true) {
        json_t *request, *answer = NULL;
        int rc = next_request(host, &request, err);

        if (!rc)
            rc =
                started ? pass_on(host, request, &answer, err) : start(host, request, &answer, err);
        if (rc || (rc = jsonl_send(&host->orchestrator, answer, err)))
            return rc;
    }
}

int agent_serve(void)
{
    struct host host = {
        .orchestrator = jsonl_open(STDIN_FILENO, STDOUT_FILENO),
        .backlog = json_array(),
        .pipeline = pipeline_new(keep_waiting, &host),
    };
    struct error err, unheard;

    host.orchestrator.keep_waiting = keep_shipping;
    host.orchestrator.context = &host;
    /* We must outlive whatever kills the orchestrator's group. It fails if we lead one already. */
    setsid();
    /* If we are frozen when the orchestrator hangs up on sshd, its end thaws us to clear up. */
    prctl(PR_SET_PDEATHSIG, SIGCONT);
    signals_catch();
    bool quit = serve(&host, &err) == -ESHUTDOWN;

    /* Said at once, asked or not, so that the other hosts stop too. */
    if (!quit && jsonl_send(&host.orchestrator,
                            json_pack("{sbso}", "ok", 0, "error", message_of_error(err)), &unheard))
        fprintf(stderr, "anytest host: %s\n", err.text);
    stand_in_close(host.stand_in);
    pipeline_stop(&host.pipeline);
    depot_close(&host.depot);
    if (quit || json_array_size(host.pipeline.notices))
        jsonl_send(&host.orchestrator,
                   json_pack("{sb sO*}", "ok", 1, "notices", host.pipeline.notices), &unheard);
    json_decref(host.pipeline.notices);
    witness_close(&host.witness);
    json_decref(host.backlog);
    jsonl_close(&host.orchestrator);
    return quit ? EXIT_CLEAN : EXIT_NO_VERDICT;
}
