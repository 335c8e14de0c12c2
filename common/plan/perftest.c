/* Bounds and options are those of perftest 4.5-0.17 and 25.01, in perftest_parameters.[ch]. */
#include "common/plan/perftest.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <math.h>

#include "common/config/nics.h"

#define ITERATIONS_MIN 5U
#define ITERATIONS_MAX 100000000U
#define PEAK_ITERATIONS_MAX 2000U /* its search for the peak takes quadratic time */
#define QPS_MAX 16384U
#define DEPTH_MAX 15000U
#define RETRIES 7U
#define RNR_TIMER 12U
#define RATE_ROUNDING_MAX 0.05

static const struct flow_conf *conf_of(const struct plan *plan, const struct perftest *perftest)
{
    return &plan->groups[perftest->group].conf;
}

static bool add_end(const struct plan *plan, struct perftests *list, uint32_t flow, enum side side)
{
    const struct plan_end *end = &plan->flows[flow].end[side];

    for (uint32_t i = list->count; i--;) {
        if (list->all[i].side == side && perftest_plays(plan, &list->all[i], flow)) {
            list->all[i].qps++;
            return true;
        }
    }
    if (list->count == PLAN_PERFTESTS_MAX)
        return false;
    list->all[list->count++] =
        (struct perftest){ plan->flows[flow].group, flow, 1, side, end->host, end->device };
    return true;
}

bool perftest_list(const struct plan *plan, struct perftests *list)
{
    list->count = 0;
    for (uint32_t i = 0; i < 2 * plan->flow_count; i++)
        if (plan->flows[i / 2].end[i % 2].perftest &&
            !add_end(plan, list, i / 2, (enum side)(i % 2)))
            return false;
    return true;
}

bool perftest_has_client(const struct plan *plan)
{
    for (uint32_t f = 0; plan->perftest_count && f < plan->flow_count; f++)
        if (plan->flows[f].end[SIDE_REQUESTER].perftest)
            return true;
    return false;
}

static bool is_behind_gateway(const struct plan *plan, const struct testbed *testbed,
                              const struct perftest *perftest)
{
    const struct plan_end *peer =
        &plan->flows[perftest->first_flow].end[side_other(perftest->side)];

    return peer->emulated &&
           roce_mac_is_set(&testbed->hosts[peer->host].ports[peer->device].gateway_mac);
}

int perftest_check_macs(const struct plan *plan, const struct testbed *testbed, struct error *err)
{
    struct perftests list;

    perftest_list(plan, &list);
    for (const struct perftest *p = list.all; p < list.all + list.count; p++) {
        const struct host_conf *own = &testbed->hosts[p->host];
        const struct nic_conf *used = &own->nics[p->device];

        if (is_behind_gateway(plan, testbed, p))
            continue;
        FOR_EACH_NIC (host, nic, testbed)
            if (host != own && !memcmp(&nic->mac, &used->mac, sizeof(nic->mac)))
                return error_set(err, -EINVAL,
                                 "NIC %s of host %s has the same mac as NIC %s of host %s; give "
                                 "each host an entry and a mac of its own, or the tester's port a "
                                 "gateway_mac",
                                 used->name, own->name, nic->name, host->name);
    }
    return 0;
}

static uint64_t share_bps(const struct plan *plan, const struct perftest *perftest)
{
    const struct plan_group *group = &plan->groups[perftest->group];

    return (uint64_t)((double)group->rate_bps * perftest->qps / group->flow_count);
}

static double messages_per_second(const struct plan *plan, const struct perftest *perftest)
{
    return (double)min_u64(share_bps(plan, perftest), plan->link_bps) / 8 /
           (double)plan_message_wire_bytes(plan, &plan->groups[perftest->group]);
}

static uint64_t span_ns(const struct plan *plan, const struct flow_conf *conf)
{
    uint64_t stop_ns = min_u64(conf->stop_ns, plan->duration_ns);

    return excess_u64(stop_ns, conf->start_ns);
}

static uint64_t whole_seconds(uint64_t ns)
{
    return max_u64((ns + NS_PER_S - 1) / NS_PER_S, 1);
}

/* Only a real link holds a sender to link.rate. */
static bool needs_limiter(const struct plan *plan, const struct testbed *testbed,
                          const struct perftest *perftest)
{
    return testbed->kind != TESTBED_HARDWARE || share_bps(plan, perftest) < plan->link_bps;
}

/* Its clock counts whole seconds, so flows that stop early get a count of messages instead. */
struct perftest_load perftest_load(const struct plan *plan, const struct testbed *testbed,
                                   const struct perftest *perftest)
{
    const struct flow_conf *conf = conf_of(plan, perftest);
    uint64_t lasts_ns = span_ns(plan, conf);
    struct perftest_load load = { 0 };

    if (perftest->side == SIDE_RESPONDER) {
        load.seconds = conf->verb == ROCE_VERB_SEND ? whole_seconds(lasts_ns) : 0;
        return load;
    }
    double rate = floor(messages_per_second(plan, perftest));
    uint64_t room = (uint64_t)ceil(rate * (double)lasts_ns / 1e9 / perftest->qps);

    if (needs_limiter(plan, testbed, perftest))
        load.per_second = (uint64_t)rate;
    if (conf->messages && conf->messages <= max_u64(room, ITERATIONS_MIN))
        load.iterations = conf->messages;
    else if (conf->stop_ns < plan->duration_ns)
        load.iterations = max_u64(room, ITERATIONS_MIN);
    else
        load.seconds = whole_seconds(lasts_ns + (load.per_second ? PERFTEST_CALIBRATION_NS : 0));
    return load;
}

static bool has_phases(const struct plan *plan, uint32_t group)
{
    for (uint32_t i = 0; i < plan->phase_count; i++)
        if (plan_selects_group(plan, plan->phases[i].group, group))
            return true;
    return false;
}

static const char *client_obstacle(const struct plan *plan, const struct testbed *testbed,
                                   const struct perftest *perftest)
{
    const struct flow_conf *conf = conf_of(plan, perftest);

    if (conf->workers || conf->batch > 1 || conf->signal_every > 1)
        return "it posts and signals each message alone; leave out workers, batch and signal_every";
    if (has_phases(plan, perftest->group))
        return "it keeps one load from start to end; leave out the phases";
    if (conf->first_psn != CONFIG_ANY || conf->src_port)
        return "it chooses its own first PSN and source port; set first_psn and src_port to any";
    if (conf->depth > DEPTH_MAX)
        return "it keeps at most 15000 messages posted; lower depth";
    if (!span_ns(plan, conf))
        return "they never send; start them before the end";
    if (messages_per_second(plan, perftest) < 1)
        return "it sends at least one message a second; raise their rate, or shorten the message";
    if (perftest_load(plan, testbed, perftest).iterations > ITERATIONS_MAX)
        return "it counts at most 100000000 messages; leave out messages and stop";
    return NULL;
}

static const char *obstacle(const struct plan *plan, const struct testbed *testbed,
                            const struct perftest *perftest)
{
    const struct flow_conf *conf = conf_of(plan, perftest);

    if (!plan->flows[perftest->first_flow].end[side_other(perftest->side)].emulated)
        return "its peer must be the tester, as in the roles np and rp";
    if (!conf->message_bytes)
        return "it has no empty messages; raise message";
    if (perftest->qps > QPS_MAX)
        return "it opens at most 16384 QPs; lower qps";
    if (perftest->side == SIDE_REQUESTER)
        return client_obstacle(plan, testbed, perftest);
    if (conf->receives != CONFIG_ANY || conf->rnr_timer != RNR_TIMER)
        return "it keeps receives posted, with RNR timer 12; leave out receives and rnr_timer";
    return NULL;
}

/* The least time from the trial's start for which a client sends. */
static uint64_t sends_until_ns(const struct plan *plan, const struct testbed *testbed,
                               const struct perftest *perftest)
{
    struct perftest_load load = perftest_load(plan, testbed, perftest);
    double seconds = (double)load.seconds;

    if (load.iterations)
        seconds = (double)(load.iterations * perftest->qps - 1) /
                  floor(messages_per_second(plan, perftest));
    return conf_of(plan, perftest)->start_ns + (uint64_t)(seconds * 1e9);
}

static void take_fixed_settings(struct flow_conf *conf)
{
    conf->retries = RETRIES;
    if (conf->messages)
        conf->messages = max_u64(conf->messages, ITERATIONS_MIN);
}

int perftest_fit(struct plan *plan, const struct testbed *testbed, struct error *err)
{
    uint64_t limit_ns = testbed->limits.duration_ns, until_ns;
    struct perftests list;

    if (!perftest_list(plan, &list))
        return error_set(err, -EINVAL, "it needs more than %u perftests; use fewer groups or NICs",
                         PLAN_PERFTESTS_MAX);
    plan->perftest_count = list.count;
    for (const struct perftest *perftest = list.all; perftest < list.all + list.count; perftest++) {
        if (perftest->side == SIDE_REQUESTER)
            take_fixed_settings(&plan->groups[perftest->group].conf);

        const char *name = conf_of(plan, perftest)->name, *why = obstacle(plan, testbed, perftest);

        if (why)
            return error_set(err, -EINVAL, "perftest cannot play flows \"%s\": %s", name, why);
        if (perftest->side == SIDE_REQUESTER && limit_ns &&
            (until_ns = sends_until_ns(plan, testbed, perftest)) > limit_ns)
            return error_set(err, -EINVAL,
                             "perftest counts whole seconds or at least %u messages, and so would "
                             "send flows \"%s\" until %g s, above limits.duration of %g s; shorten "
                             "the trial, or set the flows' messages",
                             ITERATIONS_MIN, name, (double)until_ns / 1e9, (double)limit_ns / 1e9);
    }
    return 0;
}

static void add_load(GString *command, struct perftest_load load, uint32_t qps)
{
    if (load.iterations)
        g_string_append_printf(command, " -n %" PRIu64 "%s", load.iterations,
                               load.iterations * qps > PEAK_ITERATIONS_MAX ? " -N" : "");
    if (load.seconds)
        g_string_append_printf(command, " -D %" PRIu64 " -f 0", load.seconds);
    if (load.per_second)
        g_string_append_printf(
            command, " --rate_limit_type=SW --rate_units=p --rate_limit=%" PRIu64 " --burst_size=1",
            min_u64(load.per_second, INT32_MAX));
}

const char *perftest_command(const struct plan *plan, const struct testbed *testbed,
                             const struct perftests *list, uint32_t index,
                             char text[PERFTEST_COMMAND_MAX])
{
    const struct perftest *perftest = &list->all[index];
    const struct flow_conf *conf = conf_of(plan, perftest);
    const struct nic_conf *nic = &testbed->hosts[perftest->host].nics[perftest->device];
    struct roce_path path = plan_path(plan, perftest->first_flow, perftest->side);
    bool client = perftest->side == SIDE_REQUESTER;
    char address[ROCE_IP_TEXT_MAX];
    g_autoptr(GString) command = g_string_new(NULL);

    g_string_append_printf(command, "%s -d %s -i %u", perftest_program(conf), nic->device,
                           nic->port);
    if (nic->gid_index != CONFIG_ANY)
        g_string_append_printf(command, " -x %u", nic->gid_index);
    else if (testbed->link.ip_version == 6)
        g_string_append(command, " --ipv6");
    g_string_append_printf(command, " -p %u -F -m %u -s %u -q %u --tclass=%u",
                           testbed->perftest.port + index, plan->mtu_bytes, conf->message_bytes,
                           perftest->qps, path.tos);
    if (path.tagged)
        g_string_append_printf(command, " -S %u", path.vlan_tci >> 13U);
    if (conf->verb == ROCE_VERB_READ)
        g_string_append_printf(command, " -o %u", conf->depth);
    if (client)
        g_string_append_printf(command, " -t %u -Q 1 -u %u", conf->depth, conf->ack_timeout);
    add_load(command, perftest_load(plan, testbed, perftest), perftest->qps);
    if (client)
        g_string_append_printf(command, " %s", roce_ip_format(&testbed->perftest.address, address));
    g_strlcpy(text, command->str, PERFTEST_COMMAND_MAX);
    return text;
}

struct error perftest_departures(const struct plan *plan, const struct config *config,
                                 const struct perftest *perftest)
{
    const struct flow_conf *conf = &config->scenario.flows[perftest->group];
    struct perftest_load load = perftest_load(plan, &config->testbed, perftest);
    double asked = messages_per_second(plan, perftest);
    struct error list = { "" };

    if (perftest->side == SIDE_RESPONDER)
        return list;
    if (conf->messages && load.iterations > conf->messages)
        error_format(&list, "it sends %u messages, not %" PRIu64, ITERATIONS_MIN, conf->messages);
    if (conf->retries != RETRIES)
        error_format(&list, "%s%sit retries %u times, not %u", list.text, *list.text ? "; " : "",
                     RETRIES, conf->retries);
    if (load.per_second && (double)load.per_second < asked * (1 - RATE_ROUNDING_MAX))
        error_format(&list, "%s%sits messages a second are %" PRIu64 ", not %.2f", list.text,
                     *list.text ? "; " : "", load.per_second, asked);
    return list;
}

static bool loses_packets(const struct plan_rule *rule, const struct flow_conf *conf)
{
    if (rule->action == ACTION_DELAY && !conf->open_loop)
        return conf->ack_timeout && rule->delay_ns >= roce_ack_timeout_ns(conf->ack_timeout);
    return rule->action != ACTION_MARK && rule->action != ACTION_CNP &&
           rule->action != ACTION_DUPLICATE;
}

bool perftest_may_starve(const struct plan *plan, const struct perftest *perftest)
{
    const struct flow_conf *conf = conf_of(plan, perftest);
    bool never_resends = conf->open_loop && perftest->side == SIDE_RESPONDER;

    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count; rule++)
        if (loses_packets(rule, conf) && plan_selects_group(plan, rule->group, perftest->group) &&
            (never_resends ||
             (rule->round == CONFIG_ANY && (!rule->limit || rule->limit > RETRIES))))
            return true;
    return false;
}
