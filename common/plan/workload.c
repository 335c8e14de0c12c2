#include "common/plan/workload.h"

#include <errno.h>

#include "common/config/nics.h"
#include "common/plan/collective.h"

#define ALL_RANKS_MAX 16U
#define LAB_RANKS 2U

struct workload_compiler {
    const struct scenario *scenario;
    const struct testbed *testbed;
    struct plan *plan;
    GArray *qps, *requests;
    const struct nic_conf *nics[WORKLOAD_NODES_MAX]; /* by node */
};

/* A host that runs only perftest can post nothing of ours. */
static bool is_driven(const struct host_conf *host)
{
    return host->launcher != LAUNCHER_PERFTEST;
}

static uint32_t count_nics(const struct testbed *testbed)
{
    uint32_t count = 0;

    FOR_EACH_NIC (host, nic, testbed)
        count += is_driven(host);
    return count;
}

uint32_t workload_room(const struct testbed *testbed)
{
    uint32_t count = count_nics(testbed);

    return count && testbed->kind == TESTBED_LAB ? WORKLOAD_NODES_MAX
                                                 : MIN(count, WORKLOAD_NODES_MAX);
}

/* The first idle NIC that has that address, if one is given, and all of those roles. */
static const struct nic_conf *find_idle(const struct workload_compiler *c, const struct roce_ip *ip,
                                        uint32_t roles)
{
    FOR_EACH_NIC (host, nic, c->testbed) {
        bool fits = is_driven(host) && (nic->roles & roles) == roles &&
                    (!ip || roce_ip_equal(ip, &nic->address) || roce_ip_equal(ip, &nic->address6));

        for (uint32_t node = 0; c->testbed->kind != TESTBED_LAB && node < WORKLOAD_NODES_MAX;
             node++)
            fits = fits && c->nics[node] != nic;
        if (fits)
            return nic;
    }
    return NULL;
}

/* By the node's `nic`, then by its address, then by role, and then in the testbed's order. */
static int choose_nics(struct workload_compiler *c, struct error *err)
{
    const struct workload_conf *workload = &c->scenario->workload;
    uint32_t count = c->plan->workload.node_count,
             listed = (uint32_t)MIN(workload->node_count, count);
    bool posts[WORKLOAD_NODES_MAX] = { false };
    const struct nic_conf *nic;
    struct roce_ip ip;

    for (uint32_t node = 0; node < listed; node++) {
        if (!*workload->nodes[node].nic)
            continue;
        if (nics_find(c->testbed, workload->nodes[node].nic, &nic, err) ||
            find_idle(c, nic_address(nic, &c->testbed->link), 0) != nic)
            return error_set(err, -EINVAL,
                             "node %u names the NIC %s, which the testbed lacks, has on several "
                             "hosts, or has given to another node",
                             node, workload->nodes[node].nic);
        c->nics[node] = nic;
    }
    for (uint32_t node = 0; node < listed; node++)
        if (!c->nics[node] && !roce_ip_parse(workload->nodes[node].address, &ip) &&
            roce_ip_is_set(&ip))
            c->nics[node] = find_idle(c, &ip, 0);
    for (guint qp = 0; qp < c->qps->len; qp++)
        posts[g_array_index(c->qps, struct workload_qp_conf, qp).from] = true;
    for (uint32_t node = 0; node < count; node++)
        c->nics[node] =
            c->nics[node] ?: find_idle(c, NULL, posts[node] ? NIC_SENDER : NIC_RECEIVER);
    for (uint32_t node = 0; node < count; node++)
        c->nics[node] = c->nics[node] ?: find_idle(c, NULL, 0);
    return 0;
}

static void place_node(const struct workload_compiler *c, uint32_t node, struct plan_end *end)
{
    FOR_EACH_NIC (host, nic, c->testbed)
        if (nic == c->nics[node])
            *end = (struct plan_end){ .ip = *nic_address(nic, &c->testbed->link),
                                      .host = (uint8_t)(host - c->testbed->hosts),
                                      .device = (uint8_t)(nic - host->nics),
                                      .number = (uint16_t)node };
}

/* One group for each class. `flows` gets each QP's place in the plan. */
static void compile_class(struct workload_compiler *c, uint32_t dscp, uint32_t *flows)
{
    struct plan *plan = c->plan;
    struct plan_group group = { .conf = c->scenario->flows[0], .first_flow = plan->flow_count };

    for (guint i = 0; i < c->qps->len; i++) {
        const struct workload_qp_conf *qp = &g_array_index(c->qps, struct workload_qp_conf, i);
        struct plan_flow flow = { .group = (uint16_t)plan->group_count };

        if ((qp->dscp == CONFIG_ANY ? group.conf.dscp : qp->dscp) != dscp)
            continue;
        place_node(c, qp->from, &flow.end[SIDE_REQUESTER]);
        place_node(c, qp->to, &flow.end[SIDE_RESPONDER]);
        flows[i] = plan->flow_count;
        plan->flows[plan->flow_count++] = flow;
    }
    group.conf.qps = group.flow_count = plan->flow_count - group.first_flow;
    group.conf.senders = 1;
    group.conf.dscp = dscp;
    group.conf.verb = ROCE_VERB_WRITE;
    group.conf.receives = CONFIG_ANY;
    if (group.flow_count)
        plan->groups[plan->group_count++] = group;
}

static int by_flow(const void *a, const void *b)
{
    return (int)((const struct request_conf *)a)->qp - (int)((const struct request_conf *)b)->qp;
}

static void compile_requests(struct workload_compiler *c, const uint32_t *flows)
{
    struct plan *plan = c->plan;
    struct request_conf *all = (struct request_conf *)(void *)c->requests->data;

    for (struct request_conf *request = all; request < all + c->requests->len; request++) {
        request->qp = flows[request->qp];
        for (struct request_wait *wait = request->waits; wait < request->waits + WAIT_KINDS; wait++)
            wait->qp = wait->count ? flows[wait->qp] : 0;
        plan->workload.largest_bytes = MAX(plan->workload.largest_bytes, request->bytes);
    }
    g_array_sort(c->requests, by_flow); /* which is stable */
    plan->workload.request_count = c->requests->len;
    memcpy(plan->requests, all, c->requests->len * sizeof(*all));
}

/* What reads only the groups, such as the check of the disk, finds their mean load there. */
static void describe_load(struct plan *plan, struct plan_group *group)
{
    uint64_t requests = 0;
    double bytes = 0;

    for (uint32_t i = 0; i < plan->workload.request_count; i++) {
        const struct request_conf *request = &plan->requests[i];

        if (&plan->groups[plan->flows[request->qp].group] != group)
            continue;
        requests += request->count;
        bytes += (double)request->count * request->bytes;
        if (request_notifies(request->verb))
            group->conf.verb = ROCE_VERB_SEND; /* so that receives are posted */
    }
    group->conf.messages = requests / group->flow_count + 1;
    group->conf.message_bytes = (uint32_t)(bytes / (double)max_u64(requests, 1));
    group->message_packets = roce_message_packets(group->conf.message_bytes, plan->mtu_bytes);
    group->rate_bps = (plan->workload.limit_bps ?: plan->link_bps) / plan->group_count;
}

static uint32_t count_nodes(const struct workload_conf *workload, const struct testbed *testbed)
{
    if (!workload->collective)
        return (uint32_t)workload->node_count;
    return workload->ranks ?: MIN(MAX(count_nics(testbed), LAB_RANKS), ALL_RANKS_MAX);
}

int workload_compile(const struct scenario *scenario, const struct testbed *testbed,
                     struct plan *plan, struct error *err)
{
    const struct workload_conf *workload = &scenario->workload;
    g_autoptr(GArray) qps = g_array_new(false, false, sizeof(struct workload_qp_conf));
    g_autoptr(GArray) requests = g_array_new(false, false, sizeof(struct request_conf));
    struct workload_compiler c = { scenario, testbed, plan, qps, requests, { NULL } };
    uint32_t nodes = plan->workload.node_count = count_nodes(workload, testbed);

    if (nodes > workload_room(testbed))
        return error_set(err, -EINVAL,
                         "its workload needs %u NICs, and the testbed has %u that Anytest drives; "
                         "add NICs%s",
                         nodes, workload_room(testbed),
                         workload->ranks > 2 ? ", or lower workload.ranks" : "");
    g_array_append_vals(qps, workload->qps, (guint)workload->qp_count);
    g_array_append_vals(requests, workload->requests, (guint)workload->request_count);
    if ((workload->collective && collective_expand(scenario, nodes, qps, requests, err)) ||
        choose_nics(&c, err))
        return -EINVAL;

    uint32_t *flows = g_new0(uint32_t, qps->len);

    for (uint32_t dscp = 0; dscp < ARRAY_SIZE(plan->priorities); dscp++)
        compile_class(&c, dscp, flows);
    compile_requests(&c, flows);
    g_free(flows);
    if (testbed->limits.rate_bps < plan->link_bps || testbed->kind == TESTBED_LAB)
        plan->workload.limit_bps = testbed->limits.rate_bps;
    for (uint32_t i = 0; i < plan->group_count; i++)
        describe_load(plan, &plan->groups[i]);
    plan->slack_ns = 0; /* a request may wait for any completion */
    return 0;
}

void workload_rewind(const struct plan *plan, struct request_cursor *cursors)
{
    memset(cursors, 0, plan->flow_count * sizeof(*cursors));
    for (uint32_t i = plan->workload.request_count; i--;)
        cursors[plan->requests[i].qp].request = &plan->requests[i];
}
