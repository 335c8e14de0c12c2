#include "primary/orchestrator/agent/perftest/perftest_agent.h"

#include <errno.h>
#include <stdlib.h>

#include "primary/orchestrator/agent/perftest/session.h"
#include "primary/orchestrator/system/message.h"
#include "primary/orchestrator/system/process.h"

struct stand_in {
    char host[CONFIG_NAME_MAX];
    struct config config; /* the trial's */
    struct venue venue;
    struct guest guest;
    struct session sessions[PLAN_PERFTESTS_MAX];
    uint32_t count;
    uint64_t start_ns; /* 0: the trial does not run */
    json_t *accounts;
};

static void end_sessions(struct stand_in *stand_in)
{
    while (stand_in->count)
        session_end(&stand_in->sessions[--stand_in->count]);
}

static int for_all(struct stand_in *stand_in, int (*act)(struct session *, struct error *),
                   struct error *err)
{
    int rc = 0;

    for (uint32_t i = 0; !rc && i < stand_in->count; i++)
        rc = act(&stand_in->sessions[i], err);
    return rc;
}

static int on_load(struct stand_in *stand_in, json_t *request, json_t *answer, struct error *err)
{
    struct config_request source = { .scenario.text = member_text(request, "scenario"),
                                     .testbed.text = member_text(request, "testbed") };
    struct config *config = &stand_in->config;
    struct venue *venue = &stand_in->venue;

    (void)answer;
    end_sessions(stand_in);
    config_free(config);
    json_array_clear(stand_in->accounts);
    int rc = config_load(&source, config, err);

    if (rc || (rc = plan_compile(&config->scenario, &config->testbed,
                                 (uint32_t)member_count(request, "trial"), venue->plan, err)))
        return rc;
    perftest_list(venue->plan, &venue->list);
    for (uint32_t i = 0; !rc && i < venue->list.count; i++)
        if (strcmp(config->testbed.hosts[venue->list.all[i].host].name, stand_in->host) == 0)
            rc = session_begin(&stand_in->sessions[stand_in->count++], venue, i, err);
    return rc;
}

static void list_ends(const struct venue *venue, const struct perftest *perftest, json_t *ends)
{
    const struct plan *plan = venue->plan;
    char mac[ROCE_MAC_TEXT_MAX];

    roce_mac_format(&venue->config->testbed.hosts[perftest->host].nics[perftest->device].mac, mac);
    for (uint32_t f = perftest->first_flow; f < plan->flow_count; f++) {
        const struct plan_binding *binding = &plan->flows[f].end[perftest->side].binding;

        if (perftest_plays(plan, perftest, f))
            json_array_append_new(
                ends, json_pack("[iiIIIsI]", (int)f, (int)perftest->side, (json_int_t)binding->qpn,
                                (json_int_t)binding->rkey, (json_int_t)binding->vaddr, mac,
                                (json_int_t)plan->flows[f].first_psn));
    }
}

static int on_meet(struct stand_in *stand_in, json_t *request, json_t *answer, struct error *err)
{
    uint64_t deadline_ns = monotonic_ns() + stand_in->config.testbed.perftest.wait_ns;
    int rc = for_all(stand_in, session_launch, err);

    (void)request;
    for (uint32_t i = 0; !rc && i < stand_in->count; i++)
        rc = session_connect(&stand_in->sessions[i], deadline_ns, err);
    if (rc || (rc = for_all(stand_in, session_greet, err)))
        return rc;
    json_object_set_new(answer, "ends", json_array());
    for (uint32_t i = 0; i < stand_in->count; i++)
        list_ends(&stand_in->venue, stand_in->sessions[i].exchange.perftest,
                  json_object_get(answer, "ends"));
    return 0;
}

static int on_run(struct stand_in *stand_in, json_t *request, json_t *answer, struct error *err)
{
    (void)answer;
    stand_in->start_ns = member_count(request, "start_ns");
    return stand_in_tend(stand_in, 0, err);
}

/* A client that is under way goes on until the tester's replies cease. */
static int on_stop(struct stand_in *stand_in, json_t *request, json_t *answer, struct error *err)
{
    (void)request;
    (void)answer;
    (void)err;
    end_sessions(stand_in);
    return 0;
}

static int on_part(struct stand_in *stand_in, json_t *request, json_t *answer, struct error *err)
{
    (void)answer;
    for (uint32_t i = 0; i < stand_in->count; i++) {
        struct session *session = &stand_in->sessions[i];
        const json_t *confirmed =
            json_array_get(json_object_get(request, "confirmed"), session->index);
        json_t *account = NULL;
        int rc = session_part(session, member_count(confirmed, "messages"),
                              member_count(confirmed, "span_ns"), &account, err);

        json_array_append_new(stand_in->accounts, account);
        if (rc)
            return rc;
    }
    return 0;
}

static int on_drain(struct stand_in *stand_in, json_t *request, json_t *answer, struct error *err)
{
    stand_in->start_ns = 0;
    json_object_set_new(answer, "perftest", json_copy(stand_in->accounts));
    return on_stop(stand_in, request, answer, err);
}

static int on_status(struct stand_in *stand_in, json_t *request, json_t *answer, struct error *err)
{
    bool done = stand_in->start_ns;

    (void)request;
    (void)err;
    for (uint32_t i = 0; stand_in->start_ns && i < stand_in->count; i++)
        done &= session_is_over(&stand_in->sessions[i], stand_in->start_ns);
    return json_object_update_new(
        answer, json_pack("{sI sb}", "now_ns", (json_int_t)monotonic_ns(), "done", done));
}

static const struct {
    const char *op;
    int (*handle)(struct stand_in *stand_in, json_t *request, json_t *answer, struct error *err);
} handlers[] = {
    { "status", on_status },  { "load", on_load },  { "meet", on_meet },
    { "connect", on_status }, { "arm", on_status }, { "run", on_run },
    { "stop", on_stop },      { "part", on_part },  { "drain", on_drain },
};

int stand_in_ask(struct stand_in *stand_in, json_t *request, json_t **answer, struct error *err)
{
    size_t i = 0;
    int rc;

    while (i < ARRAY_SIZE(handlers) && !member_is(request, "op", handlers[i].op))
        i++;
    *answer = json_pack("{sb}", "ok", 1);
    if (i < ARRAY_SIZE(handlers))
        rc = handlers[i].handle(stand_in, request, *answer, err);
    else
        rc = error_set(err, -EPROTO, "it runs only perftest, and cannot answer `%s`",
                       member_text(request, "op"));
    json_decref(request);
    if (rc) {
        json_decref(*answer);
        return rc;
    }
    json_object_set_new(*answer, "notices", json_copy(stand_in->venue.notices));
    return json_array_clear(stand_in->venue.notices);
}

int stand_in_tend(struct stand_in *stand_in, uint64_t horizon_ns, struct error *err)
{
    uint64_t until_ns = monotonic_ns() + horizon_ns;
    int rc = 0;

    while (!rc && stand_in->start_ns) {
        struct session *next = NULL;
        uint64_t due_ns = until_ns, now_ns = monotonic_ns();

        for (uint32_t i = 0; i < stand_in->count; i++) {
            uint64_t its_ns = session_release_ns(&stand_in->sessions[i], stand_in->start_ns);

            if (its_ns < due_ns) {
                due_ns = its_ns;
                next = &stand_in->sessions[i];
            }
        }
        if (!next)
            break;
        sleep_ns(due_ns - min_u64(due_ns, now_ns));
        rc = session_release(next, err);
    }
    return rc;
}

int stand_in_open(const json_t *start, const struct testbed *testbed,
                  int (*keep_waiting)(void *, struct error *), void *context,
                  struct stand_in **made, json_t **status, struct error *err)
{
    struct stand_in *stand_in = *made = calloc(1, sizeof(*stand_in));

    if (!stand_in)
        return error_set(err, -ENOMEM, "out of memory");
    snprintf(stand_in->host, sizeof(stand_in->host), "%s", member_text(start, "host"));
    stand_in->accounts = json_array();
    stand_in->venue = (struct venue){
        .config = &stand_in->config,
        .plan = calloc(1, sizeof(struct plan)),
        .guest = testbed_boots_perftest(testbed) ? &stand_in->guest : NULL,
        .keep_waiting = keep_waiting,
        .context = context,
        .notices = json_array(),
    };
    if (!stand_in->venue.plan)
        return error_set(err, -ENOMEM, "out of memory");
    guest_open(&stand_in->guest, member_text(start, "folder"), stand_in->host);
    *status =
        json_pack("{sb ss s[] s[] s[]}", "ok", 1, "mode", "perftest", "stages", "streams", "ports");
    return 0;
}

void stand_in_close(struct stand_in *stand_in)
{
    if (!stand_in)
        return;
    end_sessions(stand_in);
    guest_close(&stand_in->guest);
    config_free(&stand_in->config);
    json_decref(stand_in->accounts);
    json_decref(stand_in->venue.notices);
    free(stand_in->venue.plan);
    free(stand_in);
}
