/* The rules that span the keys of a scenario's workload. */
#include "common/config/check.h"

static void check_request(const struct settings *entry, const struct workload_conf *workload,
                          const struct request_conf *request)
{
    static const char *const keys[WAIT_KINDS] = { "on", "from" };

    if (request->qp >= workload->qp_count) {
        refuse_key(entry, "qp", "qp is %u, but workload.qps lists %zu, counted from 0", request->qp,
                   workload->qp_count);
        return;
    }
    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++) {
        uint32_t qp = request->waits[kind].qp, node = workload->qps[request->qp].from;

        if (request->waits[kind].count &&
            (qp >= workload->qp_count ||
             (kind == WAIT_COMPLETED ? workload->qps[qp].from : workload->qps[qp].to) != node))
            refuse_key(entry, keys[kind], "%s is %u; name a QP that %s at node %u", keys[kind], qp,
                       kind == WAIT_COMPLETED ? "starts" : "ends", node);
    }
}

void check_workload(const struct settings *settings, const struct scenario *scenario)
{
    const struct workload_conf *workload = &scenario->workload;

    if (!workload_is_set(workload) || !scenario->flow_count)
        return;
    if (scenario->role != ROLE_E2E)
        refuse_key(settings, "role", "a workload runs between NICs; set role to \"e2e\"");
    if (scenario->flow_count > 1 || scenario->flows->workers || scenario->flows->spread ||
        scenario->phase_count || scenario->step_count || scenario->rule_count)
        refuse_key(settings, "flows",
                   "a workload takes one group of flows, which gives its QPs their settings, and "
                   "no workers, phases, sequence or rules");
    if (workload->collective ? workload->qp_count || workload->request_count
                             : !workload->request_count)
        refuse_key(settings, "workload.requests",
                   "a workload takes either a collective, or qps and requests");
    for (size_t i = 0; i < workload->qp_count; i++) {
        const struct workload_qp_conf *qp = &workload->qps[i];

        if (qp->from == qp->to || max_u64(qp->from, qp->to) >= workload->node_count)
            refuse_key(entry_at(settings, "workload.qps", i), "to",
                       "from and to must be two of the %zu workload.nodes, counted from 0",
                       workload->node_count);
    }
    for (size_t i = 0; i < workload->request_count; i++)
        check_request(entry_at(settings, "workload.requests", i), workload, &workload->requests[i]);
}
