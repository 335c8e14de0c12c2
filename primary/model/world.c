#include "primary/model/world.h"

static bool condition_holds(const struct fault_conf *fault, const struct census *census)
{
    switch (fault->condition) {
    case FAULT_QPS:
        return census->qps >= fault->threshold;
    case FAULT_SENDERS:
        return census->senders >= fault->threshold;
    case FAULT_MTU:
        return census->mtu_bytes >= fault->threshold;
    case FAULT_ALWAYS:
        break;
    }
    return true;
}

const struct device_params *world_params(const struct world *world, const char *device,
                                         const struct census *census)
{
    const struct fault_conf *fault = &world->conf.fault;
    bool concerned = fault->key[0] && (!fault->device[0] || strcmp(fault->device, device) == 0);

    return concerned && condition_holds(fault, census) ? &fault->params : &world->conf.params;
}

void world_complete(struct world *world, struct nic_completion completion)
{
    struct world_completion *item = sim_alloc(&world->sim, sizeof(*item));

    item->completion = completion;
    item->completion.time_ns = ps_to_ns(world->sim.now_ps);
    queue_push(&world->completions, &item->link);
}
