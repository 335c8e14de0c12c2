/* A port whose queues are rings, with the model at their far end. */
#include <errno.h>

#include <rte_eth_ring.h>

#include "primary/ports/port.h"
#include "primary/stages/memory.h"

#define RING_ENTRIES (2 * TX_TEMPLATES)

static int create(struct port *port, struct error *err)
{
    struct shm_port *shared = port->shared;
    uint32_t lanes = port->control->tester.lanes;
    char name[32];

    shared->pacer = PACER_TIMESTAMP;
    shared->rx_timestamps = true;
    shared->clock.ns_per_tick = 1;
    for (uint32_t lane = 0; lane < lanes; lane++)
        if (memory_ring(&shared->to_model[lane], sizeof(void *), RING_ENTRIES, err) ||
            memory_ring(&shared->from_model[lane], sizeof(void *), RING_ENTRIES, err))
            return -ENOMEM;
    snprintf(name, sizeof(name), "model%u", port->index);

    int id = rte_eth_from_rings(name, shared->from_model, lanes, shared->to_model, lanes, 0);

    return id < 0 ? error_set(err, -ENODEV, "DPDK's net_ring driver refused it") : id;
}

const struct port_ops port_ops_model = { .create = create };
