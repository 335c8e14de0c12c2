#include "primary/orchestrator/agent/perftest/perftest_agent.h"

#include <errno.h>

#include "primary/orchestrator/agent/perftest/session.h"
#include "primary/orchestrator/system/process.h"

struct perftest_agent {
    char host[CONFIG_NAME_MAX];
    struct config config; /* the trial's */
    struct perftest_context context;
    struct guest guest;
    struct perftest_session sessions[PLAN_PERFTESTS_MAX];
    uint32_t count;
    uint64_t start_ns; /* 0: the trial does not run */
    json_t *accounts;  /* what the trace keeps of each session */
};

static void end_sessions(struct perftest_agent *agent)
{
    while (agent->count)
        session_end(&agent->sessions[--agent->count]);
}

static int load(struct perftest_agent *agent, const struct request *request, struct error *err)
{
    struct config_request source = { .scenario.text = request->scenario,
                                     .testbed.text = request->testbed };
    struct config *config = &agent->config;
    struct perftest_context *context = &agent->context;

    end_sessions(agent);
    config_free(config);
    json_array_clear(agent->accounts);
    int rc = config_load(&source, config, err);

    if (rc || (rc = plan_compile(&config->scenario, &config->testbed, request->trial, context->plan,
                                 err)))
        return rc;
    perftest_list(context->plan, &context->list);
    for (uint32_t i = 0; !rc && i < context->list.count; i++)
        if (strcmp(config->testbed.hosts[context->list.all[i].host].name, agent->host) == 0)
            rc = session_begin(&agent->sessions[agent->count++], context, i, err);
    return rc;
}

static void list_ends(const struct perftest_agent *agent, const struct perftest *perftest,
                      GArray *ends)
{
    const struct plan *plan = agent->context.plan;

    for (uint32_t f = perftest->first_flow; f < plan->flow_count; f++) {
        struct flow_end end = { f, perftest->side, plan->flows[f].end[perftest->side].binding,
                                plan->flows[f].first_psn };

        end.binding.mac = agent->config.testbed.hosts[perftest->host].nics[perftest->device].mac;
        if (perftest_plays(plan, perftest, f))
            g_array_append_val(ends, end);
    }
}

/* Each step is done for all sessions before the next, so that their waits overlap. */
static int meet(struct perftest_agent *agent, struct answer *answer, struct error *err)
{
    uint64_t deadline_ns = monotonic_ns() + agent->config.testbed.perftest.wait_ns;
    int rc = 0;

    answer->ends = g_array_new(FALSE, FALSE, sizeof(struct flow_end));
    for (uint32_t i = 0; !rc && i < agent->count; i++)
        rc = session_launch(&agent->sessions[i], err);
    for (uint32_t i = 0; !rc && i < agent->count; i++)
        rc = session_connect(&agent->sessions[i], deadline_ns, err);
    for (uint32_t i = 0; !rc && i < agent->count; i++)
        if (!(rc = session_greet(&agent->sessions[i], err)))
            list_ends(agent, agent->sessions[i].exchange.perftest, answer->ends);
    return rc;
}

int perftest_agent_ask(struct perftest_agent *agent, const struct request *request,
                       struct answer *answer, struct error *err)
{
    int rc = 0;

    switch (request->op) {
    case OP_LOAD:
        return load(agent, request, err);
    case OP_MEET:
        return meet(agent, answer, err);
    case OP_CONNECT:
    case OP_ARM:
        return 0;
    case OP_RUN:
        agent->start_ns = request->start_ns;
        return perftest_agent_release(agent, 0, err);
    case OP_STATUS:
        answer->done = agent->start_ns;
        for (uint32_t i = 0; agent->start_ns && i < agent->count; i++)
            answer->done &= session_is_over(&agent->sessions[i], agent->start_ns);
        answer->now_ns = monotonic_ns();
        return 0;
    case OP_STOP: /* a client that is under way goes on until the tester's replies cease */
        end_sessions(agent);
        return 0;
    case OP_PART:
        for (uint32_t i = 0; !rc && i < agent->count; i++)
            rc = session_part(&agent->sessions[i], &request->progress, agent->accounts, err);
        return rc;
    case OP_DRAIN:
        agent->start_ns = 0;
        answer->facts = json_pack("{sO}", "perftest", agent->accounts);
        end_sessions(agent);
        return 0;
    default:
        return error_set(err, -EPROTO, "it runs only perftest, and cannot answer `%s`",
                         op_name(request->op));
    }
}

int perftest_agent_release(struct perftest_agent *agent, uint64_t horizon_ns, struct error *err)
{
    uint64_t until_ns = monotonic_ns() + horizon_ns;
    int rc = 0;

    while (!rc && agent->start_ns) {
        struct perftest_session *next = NULL;
        uint64_t due_ns = until_ns, now_ns = monotonic_ns();

        for (uint32_t i = 0; i < agent->count; i++) {
            uint64_t its_ns = session_release_ns(&agent->sessions[i], agent->start_ns);

            if (its_ns < due_ns) {
                due_ns = its_ns;
                next = &agent->sessions[i];
            }
        }
        if (!next)
            break;
        sleep_ns(excess_u64(due_ns, now_ns));
        rc = session_release(next, err);
    }
    return rc;
}

struct perftest_agent *perftest_agent_open(const struct request *start,
                                           const struct testbed *testbed,
                                           int (*keep_waiting)(void *, struct error *),
                                           void *context, json_t *notices, struct answer *answer)
{
    struct perftest_agent *agent = g_new0(struct perftest_agent, 1);

    g_strlcpy(agent->host, start->host, sizeof(agent->host));
    agent->accounts = json_array();
    agent->context = (struct perftest_context){
        .config = &agent->config,
        .plan = g_new0(struct plan, 1),
        .guest = testbed_boots_perftest(testbed) ? &agent->guest : NULL,
        .keep_waiting = keep_waiting,
        .waiter = context,
        .notices = notices,
    };
    guest_open(&agent->guest, start->folder, agent->host);
    answer->mode = "perftest";
    answer->facts = json_pack("{s[]}", "ports");
    return agent;
}

void perftest_agent_close(struct perftest_agent *agent)
{
    if (!agent)
        return;
    end_sessions(agent);
    jsonl_close(&agent->guest.channel);
    config_free(&agent->config);
    json_decref(agent->accounts);
    g_free(agent->context.plan);
    g_free(agent);
}
