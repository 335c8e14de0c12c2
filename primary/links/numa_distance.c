/* How far each port lies from the core that sends by it. */
#include <stdlib.h>

#include <rte_ethdev.h>

#include "common/config/port_kind.h"
#include "common/machine/sysfs.h"
#include "primary/links/watch.h"

#define LOCAL_DISTANCE 10 /* ACPI's unit */
#define REMOTE_DISTANCE 20

static uint32_t node_of_core(uint32_t core)
{
    for (uint32_t node = 0; node <= NUMA_NODE_MAX; node++)
        if (!sysfs_access("devices/system/cpu/cpu%u/node%u", core, node))
            return node;
    return 0;
}

static uint32_t node_of_lane(const struct control *control, uint32_t lane)
{
    if (control->virtual_time || !control->core_count)
        return 0;
    for (const struct slot *slot = control->slots; slot < control->slots + control->slot_count;
         slot++)
        if (slot->kind == STAGE_TX && slot->lane == lane && slot->core >= 0)
            return node_of_core((uint32_t)slot->core);
    return node_of_core(control->cores[0]);
}

/* A node's file lists its distance to each node that is online, in order. Returns 0 if unknown. */
static unsigned long read_distance(uint32_t from, uint32_t to)
{
    struct sysfs_text line = sysfs_line("devices/system/node/node%u/distance", from);
    unsigned long distance = 0;
    char *at = line.text;

    for (uint32_t node = 0; node <= to; node++)
        distance = sysfs_access("devices/system/node/node%u", node) ? 0 : strtoul(at, &at, 10);
    return distance;
}

static uint8_t distance_to(const struct control *control, uint32_t from,
                           const struct port_conf *conf, const struct shm_port *port)
{
    int to = (int)conf->numa_node;

    if (conf->numa_node == CONFIG_ANY)
        to =
            port_kind_of(conf->device)->target == TARGET_PCI ? rte_eth_dev_socket_id(port->id) : -1;
    if (to < 0 || (uint32_t)to == from)
        return LOCAL_DISTANCE;

    unsigned long distance = control->virtual_time ? 0 : read_distance(from, (uint32_t)to);

    return distance ? (uint8_t)min_u64(distance, UINT8_MAX) : REMOTE_DISTANCE;
}

void links_measure_distances(struct control *control, const struct host_conf *host)
{
    for (uint32_t lane = 0; lane < control->tester.lanes; lane++) {
        uint32_t from = node_of_lane(control, lane);

        for (uint32_t i = 0; i < control->port_count; i++)
            control->links.distance[lane][i] =
                distance_to(control, from, &host->ports[i], &control->ports[i]);
    }
}
