/* Scenario + testbed -> plan. */
#include <errno.h>
#include <math.h>
#include <stddef.h>

#include "common/plan/partners.h"
#include "common/plan/perftest.h"
#include "common/plan/place.h"
#include "common/plan/refusals.h"
#include "common/plan/spread.h"
#include "common/plan/workers.h"
#include "common/plan/workload.h"
#include "common/roce/psn.h"
#include "common/util/random.h"

#define SRC_PORT_BASE 0xc000U
#define SRC_PORT_MASK 0x3fffU

struct compiler {
    const struct scenario *scenario;
    const struct testbed *testbed;
    struct plan *plan;
    struct partners partners;
    uint32_t shared_qpns[SCENARIO_SENDERS_MAX]; /* handed out so far under `same_qpns` */
};

/* Each trial has numbers of its own, so that a late packet of the last one finds no QP. */
static uint32_t emulated_qpn(const struct plan *plan, uint32_t index)
{
    return 0x100 + plan->trial % 127 * 2 * SCENARIO_QPS_MAX + index;
}

static void bind_emulated(struct plan_end *end, uint32_t qpn)
{
    if (end->emulated || end->host == PLAN_NO_HOST)
        end->binding = (struct plan_binding){ .qpn = qpn, .rkey = qpn, .vaddr = 1U << 30 };
}

static void draw_identity(const struct plan *plan, const struct flow_conf *conf, uint32_t nth,
                          struct plan_flow *flow)
{
    struct random random = random_stream(plan->seed, (uint64_t)(flow - plan->flows));
    uint32_t psn = (uint32_t)random_next(&random) & PSN_MASK;
    uint32_t entropy = (uint32_t)random_next(&random);

    if (conf->src_port)
        entropy = conf->src_port + nth * conf->src_port_step;
    entropy &= SRC_PORT_MASK;
    flow->first_psn = conf->first_psn == CONFIG_ANY ? psn : conf->first_psn;
    flow->src_port = (uint16_t)(SRC_PORT_BASE | entropy);
    /* Linux folds bits 14-19 of the label onto the low 14, and takes label 0 for "choose". */
    flow->flow_label = entropy ? entropy : 0x4001;
}

static int place_partner(const struct compiler *c, const struct flow_conf *conf, bool sender,
                         uint32_t number, struct plan_end *end, struct error *err)
{
    const uint16_t *chosen = sender ? c->partners.senders : c->partners.receivers;
    int rc = place_end(c->testbed, (enum role)c->scenario->role, sender, chosen[number], conf->port,
                       end, err);

    end->number = (uint16_t)number;
    return rc;
}

/* Where a QP's receiver would be its own sender, it takes another of the group's receivers. */
static int place_pair(const struct compiler *c, const struct flow_conf *conf, uint32_t nth,
                      struct plan_end *sender, struct plan_end *receiver, struct error *err)
{
    uint32_t turn = nth % conf->qps;
    int rc = place_partner(c, conf, true, conf->first_sender + nth / conf->qps, sender, err);

    if (!rc)
        rc = place_partner(c, conf, false, conf->first_receiver + turn % conf->receivers, receiver,
                           err);
    if (rc || !partners_are_one(sender, receiver) || partners_may_loop(c->scenario, c->testbed) ||
        conf->receivers == 1)
        return rc;
    turn += 1 + turn / conf->receivers % (conf->receivers - 1);
    return place_partner(c, conf, false, conf->first_receiver + turn % conf->receivers, receiver,
                         err);
}

static int compile_flow(struct compiler *c, uint32_t group, uint32_t nth, struct error *err)
{
    const struct flow_conf *conf = &c->plan->groups[group].conf;
    uint32_t index = c->plan->flow_count++;
    struct plan_flow *flow = &c->plan->flows[index];
    struct plan_end *sender = &flow->end[conf->reverse ? SIDE_RESPONDER : SIDE_REQUESTER];
    struct plan_end *receiver = &flow->end[conf->reverse ? SIDE_REQUESTER : SIDE_RESPONDER];
    uint32_t number = conf->first_sender + nth / conf->qps;

    memset(flow, 0, sizeof(*flow));
    flow->group = (uint16_t)group;
    int rc = conf->spread
                 ? spread_place(c->testbed, c->plan, &c->plan->groups[group], nth, flow, err)
                 : place_pair(c, conf, nth, sender, receiver, err);

    if (rc)
        return rc;

    uint32_t *shared = &c->shared_qpns[number % SCENARIO_SENDERS_MAX];

    bind_emulated(sender,
                  emulated_qpn(c->plan, conf->same_qpns ? SCENARIO_QPS_MAX + (*shared)++ : index));
    bind_emulated(receiver, emulated_qpn(c->plan, index));
    draw_identity(c->plan, conf, nth, flow);
    return 0;
}

/* Whether what an emulated end of the group sends depends on what it receives. */
static bool reacts(const struct plan *plan, const struct plan_group *group)
{
    if (plan_group_emulates(plan, group, SIDE_REQUESTER))
        return !group->conf.open_loop;
    return plan_group_emulates(plan, group, SIDE_RESPONDER);
}

/* The time until a requester that hears nothing runs out of window, or times out. */
static uint64_t group_slack_ns(const struct plan *plan, const struct plan_group *group)
{
    const struct flow_conf *conf = &group->conf;
    uint64_t timeout_ns = roce_ack_timeout_ns(conf->ack_timeout);
    double packets = (double)(conf->depth - 1) * group->message_packets;
    double packet_bytes = (double)conf->message_bytes / group->message_packets + ETHER_FRAME_MIN;

    /* A NIC's requester always depends on us: we post its next message when one completes. */
    if (!reacts(plan, group) && plan_group_emulates(plan, group, SIDE_REQUESTER))
        return TIME_NEVER;
    if (conf->verb == ROCE_VERB_READ || conf->receives != CONFIG_ANY || conf->ack_coalesce > 1)
        return 0;
    if (plan_group_emulates(plan, group, SIDE_REQUESTER))
        packets = fmin(conf->spread ? packets : INFINITY,
                       conf->window - (uint32_t)min_u64(conf->window, conf->ack_every));

    double window_ns = packets * packet_bytes * 8e9 / (double)plan->link_bps;

    return min_u64(window_ns < 1e18 ? (uint64_t)window_ns : TIME_NEVER,
                   timeout_ns ? timeout_ns : TIME_NEVER);
}

static int compile_group(struct compiler *c, const struct flow_conf *conf, struct error *err)
{
    struct plan *plan = c->plan;
    uint32_t index = plan->group_count++;
    struct plan_group *group = &plan->groups[index];
    uint32_t tail_bytes = conf->message_bytes % plan->mtu_bytes;

    *group = (struct plan_group){
        .conf = *conf,
        .first_flow = plan->flow_count,
        .flow_count = conf->senders * conf->qps,
        .message_packets = roce_message_packets(conf->message_bytes, plan->mtu_bytes),
        .rate_bps = rate_bps(conf->rate, plan->link_bps),
        .stamped = plan->role == ROLE_CP && conf->verb != ROCE_VERB_READ && conf->message_bytes &&
                   (!tail_bytes || tail_bytes >= PLAN_STAMP_BYTES),
    };
    group->conf.open_loop |= c->testbed->kind == TESTBED_NULL;
    int rc = spread_compile_group(c->testbed, plan, group, err);

    for (uint32_t nth = 0; !rc && nth < group->flow_count; nth++)
        rc = compile_flow(c, index, nth, err);
    if (rc)
        return rc;
    plan->slack_ns = min_u64(plan->slack_ns, group_slack_ns(plan, group));
    return conf->workers ? workers_place(plan, group, err) : 0;
}

/* They follow the scenario's own groups, whose flows so keep their numbers. */
static int compile_probes(struct compiler *c, struct error *err)
{
    struct flow_conf probe;
    int rc = 0;

    for (size_t i = 0; !rc && i < c->scenario->flow_count; i++) {
        if (!workers_probe(c->plan, &c->plan->groups[i], &probe))
            continue;
        c->plan->groups[i].probe = c->plan->group_count;
        rc = compile_group(c, &probe, err);
    }
    return rc;
}

static uint32_t group_named(const struct scenario *scenario, const char *name, uint32_t fallback)
{
    return *name ? (uint32_t)scenario_find_group(scenario, name) : fallback;
}

static void compile_phases(const struct scenario *scenario, struct plan *plan)
{
    for (size_t i = 0; i < scenario->phase_count; i++) {
        const struct phase_conf *conf = &scenario->phases[i];

        plan->phases[plan->phase_count++] = (struct plan_phase){
            .at_ns = conf->at_ns,
            .has_rate = conf->rate.kind != RATE_UNSET,
            .rate_bps = rate_bps(conf->rate, plan->link_bps),
            .group = group_named(scenario, conf->flows, PLAN_ALL_GROUPS),
            .ecn = conf->ecn,
        };
    }
}

static int compile_steps(const struct scenario *scenario, struct plan *plan, struct error *err)
{
    for (size_t i = 0; i < scenario->step_count; i++) {
        const struct step_conf *conf = &scenario->steps[i];
        struct plan_group *group = &plan->groups[group_named(scenario, conf->flows, 0)];

        if (!plan_group_emulates(plan, group, SIDE_REQUESTER))
            return error_set(err, -EINVAL,
                             "a `sequence` times single packets, but a NIC sends flows \"%s\"; "
                             "use `phases` for them",
                             group->conf.name);
        if (group->conf.spread)
            return error_set(err, -EINVAL,
                             "a `sequence` times single packets of one QP, but flows \"%s\" are "
                             "spread; use `phases` for them",
                             group->conf.name);
        group->sequenced = true;
        plan->steps[plan->step_count++] = (struct plan_step){
            .gap_ns = conf->gap_ns,
            .flow = group->first_flow + conf->flow,
            .count = conf->count,
            .ecn = (uint8_t)(conf->ecn < 0 ? group->conf.ecn : conf->ecn),
        };
    }
    return 0;
}

/* Why the rule can never act on that group, or NULL if it can. */
static const char *obstacle(const struct plan *plan, const struct plan_rule *rule,
                            const struct plan_group *group)
{
    bool requester = plan_group_emulates(plan, group, SIDE_REQUESTER);
    bool responder = plan_group_emulates(plan, group, SIDE_RESPONDER);
    bool read = group->conf.verb == ROCE_VERB_READ, reply = rule->action >= ACTION_CNP;
    bool response = read && rule->target == TARGET_DATA;

    if (reply && !responder)
        return "it acts through an emulated responder, and its flows have none; change the role";
    if (!requester && !responder)
        return "it acts through an emulated end, and its flows have none; change the role";
    if (plan_rule_is_timed(rule))
        return NULL;
    if (rule->target == TARGET_READ_REQUEST && !read)
        return "its flows send no READ request; set its `on` to \"data\"";
    if (reply && response)
        return "a responder answers a READ's request, not its data; set its `on` to "
               "\"read_request\"";
    if ((reply || response) && requester && group->conf.open_loop)
        return "in open loop what arrives is only recorded; set flows.open_loop to false";
    return NULL;
}

static int place_rule(struct plan *plan, const struct plan_rule *rule, struct error *err)
{
    const char *why = "all flows are crowds; name one in its `flows`";
    bool acts = false;

    for (uint32_t g = 0; g < plan->group_count; g++) {
        const struct plan_group *group = &plan->groups[g];

        if (!plan_selects_group(plan, rule->group, g))
            continue;
        why = obstacle(plan, rule, group);
        acts |= !why;
        /* A mark that we send needs no reaction of ours, nor does a CNP by the clock. */
        if (!why && reacts(plan, group) && !plan_rule_is_timed(rule) &&
            (rule->action != ACTION_MARK || !plan_group_emulates(plan, group, SIDE_REQUESTER)))
            plan->slack_ns = 0;
    }
    return acts ? 0 : error_set(err, -EINVAL, "rule %u can never act: %s", plan->rule_count, why);
}

static int compile_rule(const struct scenario *scenario, const struct rule_conf *conf,
                        struct plan *plan, struct error *err)
{
    struct plan_rule *rule = &plan->rules[plan->rule_count++];

    *rule = (struct plan_rule){
        .action = conf->action,
        .target = conf->target,
        .since = conf->since,
        .group = group_named(scenario, conf->flows, PLAN_ALL_GROUPS),
        .flow = conf->flow,
        .psn = conf->psn,
        .psns = conf->psns,
        .round = conf->round,
        .every = conf->every,
        .limit = conf->limit,
        .distance = conf->distance,
        .from_ns = conf->from_ns,
        .until_ns = conf->until_ns,
        .delay_ns = conf->delay_ns,
        .period_ns = conf->period_ns,
        .probability = conf->probability,
        .first_time = plan->time_count,
        .time_count = (uint32_t)conf->at_count,
    };
    for (size_t i = 0; i < conf->at_count; i++)
        plan->times_ns[plan->time_count++] = conf->at_ns[i];
    /* Its first CNP is a reply to the first packet, with that much time to spare. */
    if (conf->since == SINCE_FIRST_PACKET)
        plan->slack_ns =
            min_u64(plan->slack_ns, max_u64(conf->from_ns, conf->at_count ? conf->at_ns[0] : 0));
    return place_rule(plan, rule, err);
}

static int compile_workload(struct compiler *c, struct error *err)
{
    struct plan *plan = c->plan;
    int rc = workload_compile(c->scenario, c->testbed, plan, err);

    for (uint32_t i = 0; !rc && i < plan->flow_count; i++)
        draw_identity(plan, c->scenario->flows, i, &plan->flows[i]);
    return rc;
}

static int compile_flows(struct compiler *c, struct error *err)
{
    const struct scenario *scenario = c->scenario;
    int rc = 0;

    partners_choose(scenario, c->testbed, &c->partners);
    for (size_t i = 0; !rc && i < scenario->flow_count; i++)
        rc = compile_group(c, &scenario->flows[i], err);
    for (size_t i = 0; !rc && i < scenario->rule_count; i++)
        rc = compile_rule(scenario, &scenario->rules[i], c->plan, err);
    if (rc)
        return rc;
    compile_phases(scenario, c->plan);
    if ((rc = workers_check_phases(c->plan, err)) || (rc = compile_steps(scenario, c->plan, err)) ||
        (rc = spread_finish(c->testbed, c->plan, err)) ||
        (rc = perftest_fit(c->plan, c->testbed, err)) || (rc = compile_probes(c, err)))
        return rc;
    place_lanes(c->testbed, c->plan);
    return refuse_loops(scenario, c->testbed, c->plan, err);
}

/* Unless it is stated, the priority follows the DSCP, as NICs and switches map it by default. */
static void map_priorities(const struct link_conf *link, struct plan *plan)
{
    for (uint32_t dscp = 0; dscp < ARRAY_SIZE(plan->priorities); dscp++)
        plan->priorities[dscp] = (uint8_t)(dscp / 8);
    if (link->cnp_priority != CONFIG_ANY)
        plan->priorities[link->cnp_dscp] = (uint8_t)link->cnp_priority;
    if (link->priority != CONFIG_ANY)
        plan->priorities[link->dscp] = (uint8_t)link->priority;
}

static int compile_plan(const struct scenario *scenario, const struct testbed *testbed,
                        uint32_t trial, struct plan *plan, struct error *err)
{
    struct compiler c = { .scenario = scenario, .testbed = testbed, .plan = plan };

    memset(plan, 0, offsetof(struct plan, groups));
    plan->trial = trial;
    plan->role = scenario->role;
    plan->seed =
        random_stream(scenario->seed, scenario->alone ? 0 : trial - (scenario->rerun && trial))
            .state;
    plan->bin_ns = scenario->record == RECORD_MODE_SUMMARY ? scenario->bin_ns : 0;
    plan->duration_ns = scenario->duration_ns;
    plan->linger_ns = testbed->tester.linger_ns;
    plan->link_bps = testbed->link.rate_bps;
    plan->mtu_bytes = scenario->mtu_bytes ? scenario->mtu_bytes : testbed->link.mtu_bytes;
    plan->vlan = testbed->link.vlan;
    plan->cnp_dscp = scenario->cnp_dscp;
    plan->repeat = scenario->repeat;
    plan->numa_range = testbed->tester.numa_range;
    plan->slack_ns = TIME_NEVER;
    map_priorities(&testbed->link, plan);
    if (refuse_settings(scenario, testbed, err))
        return -EINVAL;
    return workload_is_set(&scenario->workload) ? compile_workload(&c, err)
                                                : compile_flows(&c, err);
}

/* Returns `rc`. If that is a refusal, its message now names the scenario and the testbed. */
static int name_refusal(int rc, const struct scenario *scenario, const struct testbed *testbed,
                        struct error *err)
{
    if (rc)
        error_prefix(err, "%s cannot run on testbed %s", scenario->name, testbed->name);
    return rc;
}

int plan_compile(const struct scenario *scenario, const struct testbed *testbed, uint32_t trial,
                 struct plan *plan, struct error *err)
{
    int rc = compile_plan(scenario, testbed, trial, plan, err);

    return name_refusal(rc ? rc : refuse_plan(plan, testbed, err), scenario, testbed, err);
}

int plan_compile_stored(const struct scenario *scenario, const struct testbed *testbed,
                        uint32_t trial, struct plan *plan, struct error *err)
{
    return name_refusal(compile_plan(scenario, testbed, trial, plan, err), scenario, testbed, err);
}
