/* Queues the spread flows that may be able to send again for a turn with their dealer. */
#include "tx-engine/spread/spread.h"

void spread_wake(struct engine *engine, uint32_t flow, uint64_t time_ps)
{
    uint32_t first = spread_first_flow(engine, flow);
    struct dealer *dealer = engine->spread->dealers[engine->plan->flows[flow].group];
    struct spread_bundle *bundle = &engine->spread->flows[first].bundle;

    if (bundle->queued || !dealer_has_work(engine, dealer, bundle, time_ps))
        return;
    if (dealer->head == dealer->tail)
        dealer->next_ps = max_u64(dealer->next_ps, time_ps);
    dealer_enqueue(dealer, bundle, first);
    dealer_note_due(dealer);
}

/* Senders alternate message by message, and so do each one's flows. */
void spread_wake_group(struct engine *engine, const struct plan_group *group, uint64_t time_ps)
{
    uint32_t senders = group->conf.senders, paths = plan_group_paths(group);

    for (uint32_t i = 0; i < group->flow_count / paths; i++) {
        uint32_t flow = group->first_flow + i % senders * group->conf.qps + i / senders * paths;

        if (engine_owns(engine, flow, SIDE_REQUESTER))
            spread_wake(engine, flow, time_ps);
    }
}

void spread_wake_all(struct engine *engine, uint64_t time_ps)
{
    for (uint32_t g = 0; g < engine->plan->group_count; g++)
        if (engine->spread->dealers[g])
            spread_wake_group(engine, &engine->plan->groups[g], time_ps);
}
