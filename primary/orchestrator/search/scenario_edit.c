#include "primary/orchestrator/search/scenario_edit.h"

#include <errno.h>
#include <glib.h>

#define CROWDS_MAX 3
#define MEASURES_MAX 4

/* A scenario whose one group and one rule state nothing that they need not. */
#define BLANK "role = \"np\"; duration = \"1ms\"; flows = ({}); rules = ({ action = \"drop\"; });"

struct scenario scenario_copy(const struct scenario *scenario)
{
    struct scenario copy = *scenario;

    SCENARIO_SET(&copy, flow, copy.flows, copy.flow_count);
    SCENARIO_SET(&copy, phase, copy.phases, copy.phase_count);
    SCENARIO_SET(&copy, step, copy.steps, copy.step_count);
    SCENARIO_SET(&copy, rule, copy.rules, copy.rule_count);
    SCENARIO_SET(&copy, measure, copy.measures, copy.measure_count);
    SCENARIO_SET(&copy.workload, node, copy.workload.nodes, copy.workload.node_count);
    SCENARIO_SET(&copy.workload, qp, copy.workload.qps, copy.workload.qp_count);
    SCENARIO_SET(&copy.workload, request, copy.workload.requests, copy.workload.request_count);
    copy.expect = arena_copy(copy.expect, copy.expect_count * sizeof(*copy.expect));
    for (struct rule_conf *rule = copy.rules; rule < copy.rules + copy.rule_count; rule++)
        rule->at_ns = arena_copy(rule->at_ns, rule->at_count * sizeof(*rule->at_ns));
    return copy;
}

static const struct scenario *blank(void)
{
    static struct config config;
    struct error err;

    if (!config.scenario.flows &&
        config_load(&(struct config_request){ .scenario.text = BLANK }, &config, &err))
        g_error("%s", err.text);
    return &config.scenario;
}

struct flow_conf scenario_new_flow(const char *name, uint32_t dscp)
{
    struct flow_conf flow = blank()->flows[0];

    g_strlcpy(flow.name, name, sizeof(flow.name));
    flow.dscp = dscp;
    return flow;
}

struct rule_conf scenario_new_rule(enum rule_action action, const char *flows)
{
    struct rule_conf rule = blank()->rules[0];

    rule.action = (int)action;
    g_strlcpy(rule.flows, flows, sizeof(rule.flows));
    return rule;
}

void scenario_set_rate(struct scenario *scenario, double bps)
{
    for (size_t i = 0; i < scenario->flow_count; i++)
        scenario->flows[i].rate = whole_bps(bps);
}

void scenario_set_measures(struct scenario *scenario, const char *names)
{
    char measures[MEASURES_MAX][CONFIG_NAME_MAX] = { "" };
    g_auto(GStrv) words = g_strsplit(names, " ", MEASURES_MAX);

    for (size_t i = 0; words[i]; i++)
        g_strlcpy(measures[i], words[i], CONFIG_NAME_MAX);
    SCENARIO_SET(scenario, measure, measures, g_strv_length(words));
}

static void add_crowd(struct scenario *scenario, uint32_t first_sender, uint32_t senders,
                      uint32_t qps)
{
    const struct flow_conf *first = &scenario->flows[0];
    struct flow_conf crowd =
        scenario_new_flow(textf("crowd-%zu", scenario->flow_count), first->dscp);

    crowd.crowd = true;
    crowd.first_sender = first_sender;
    crowd.senders = senders;
    crowd.qps = qps;
    crowd.rate.value = scenario->role == ROLE_NP ? 1 : senders; /* in np they share one port */
    crowd.message_bytes = 64;
    crowd.messages = crowd.depth = crowd.ack_every = 1;
    crowd.window = 65536;
    crowd.open_loop = scenario->role == ROLE_CP;
    crowd.first_receiver = first->first_receiver;
    crowd.ack_delay_ns = first->ack_delay_ns;
    crowd.ack_timeout = first->ack_timeout;
    crowd.retries = first->retries;
    crowd.rnr_timer = first->rnr_timer;
    if (senders && qps)
        scenario->flows[scenario->flow_count++] = crowd;
}

int scenario_scale(struct scenario *scenario, struct scale scale, struct error *err)
{
    struct flow_conf flows[SCENARIO_GROUPS_MAX] = { 0 };
    bool tests_sender = scenario->role == ROLE_RP;
    uint32_t first = UINT32_MAX, end = 0; /* its own senders */
    uint32_t qps = 0;                     /* that the device under test has */

    for (size_t i = 0; i < scenario->flow_count; i++) {
        struct flow_conf *flow = &flows[i];

        *flow = scenario->flows[i];
        *(tests_sender ? &flow->first_sender : &flow->first_receiver) += scale.device;
        first = MIN(first, flow->first_sender);
        end = MAX(end, flow->first_sender + flow->senders);
        qps += flow->qps * (tests_sender ? 1 : flow->senders);
    }
    uint32_t more = scale.senders - MIN(scale.senders, end - first), before = MIN(more, first);

    qps += tests_sender ? 0 : more;
    if ((more || scale.qps > qps) && scenario->flow_count + CROWDS_MAX > SCENARIO_GROUPS_MAX)
        return error_set(err, -EINVAL, "it has too many groups of flows to add a crowd");
    scenario->flows = flows;
    add_crowd(scenario, first - before, before, 1);
    add_crowd(scenario, end, more - before, 1);
    add_crowd(scenario, first, 1, scale.qps - MIN(scale.qps, qps));
    SCENARIO_SET(scenario, flow, flows, scenario->flow_count);
    if (scale.mtu_bytes)
        scenario->mtu_bytes = scale.mtu_bytes;
    return 0;
}

int scenario_recheck(const struct scenario *scenario, struct error *err)
{
    struct config config = { .scenario = *scenario };
    g_autofree char *text = config_text(&config, CONFIG_SCENARIO);
    int rc = config_load(&(struct config_request){ .scenario.text = text }, &config, err);

    config_free(&config);
    return rc;
}
