#include "primary/model/world.h"

#include <string.h>

#include "common/config/parameters.h"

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

static void apply(const struct fault_conf *fault, const char *device, const struct census *census,
                  struct device_params *params)
{
    if (!fault->key[0] || (fault->device[0] && strcmp(fault->device, device) != 0) ||
        !condition_holds(fault, census))
        return;

    const struct key *key = &parameter_find(fault->key)->key;

    memcpy((char *)params + key->offset, (const char *)&fault->params + key->offset, key->size);
}

struct device_params world_params(const struct world *world, const char *device,
                                  const struct census *census)
{
    struct device_params params = world->conf.params;

    for (size_t i = 0; i < world->conf.exception_count; i++)
        apply(&world->conf.exceptions[i], device, census, &params);
    apply(&world->conf.fault, device, census, &params);
    return params;
}

void world_complete(struct world *world, struct nic_completion completion)
{
    struct world_completion *item = sim_alloc(&world->sim, sizeof(*item));

    item->completion = completion;
    item->completion.time_ns = ps_to_ns(world->sim.now_ps);
    queue_push(&world->completions, &item->link);
}
