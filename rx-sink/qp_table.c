#include "rx-sink/qp_table.h"

#include <glib.h>
#include <stdlib.h>

#include "common/util/aligned.h"

static uint8_t flags_of(const struct plan *plan, const struct plan_group *group, uint8_t side)
{
    bool requester = side == SIDE_REQUESTER;

    return (group->stamped && !requester ? QP_READS_STAMPS : 0) |
           (group->conf.open_loop && (requester || plan->role == ROLE_CP) ? QP_ONLY_RECORDS : 0);
}

void qp_table_open(struct qp_table *table, const struct plan *plan, uint32_t host, uint32_t lane)
{
    uint32_t places = 16;

    while (places < 4 * plan->flow_count)
        places *= 2;
    *table = (struct qp_table){ aligned_new_lines(places * sizeof(struct rx_qp)), places - 1,
                                (uint32_t)__builtin_clz(places) + 1,
                                g_malloc0_n(plan->flow_count, sizeof(*table->of_flow)) };
    for (uint32_t f = 0; f < plan->flow_count; f++) {
        const struct plan_flow *flow = &plan->flows[f];

        for (uint8_t side = 0; side < 2; side++) {
            const struct plan_end *end = &flow->end[side];

            if (!plan_end_on_lane(end, host, lane))
                continue;
            table->of_flow[f][side] = qp_table_probe(table, &end->ip, end->binding.qpn);
            *table->of_flow[f][side] = (struct rx_qp){
                .ip = end->ip,
                .qpn = end->binding.qpn,
                .flow = f,
                .first_psn = flow->first_psn,
                .group = (uint8_t)flow->group,
                .flags = flags_of(plan, &plan->groups[flow->group], side),
                .side = side,
                .port = end->device,
                .responder = responder_new(&plan->groups[flow->group].conf),
            };
        }
    }
}

void qp_table_close(struct qp_table *table)
{
    g_clear_pointer(&table->qps, free);
    g_clear_pointer(&table->of_flow, g_free);
}

void qp_table_connect(struct qp_table *table, const struct plan *plan)
{
    for (struct rx_qp *qp = table->qps; qp <= table->qps + table->mask; qp++)
        if (qp->qpn)
            qp->first_psn = plan->flows[qp->flow].first_psn;
}
