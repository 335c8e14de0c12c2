#include "primary/numa.h"

#include <stdio.h>

#include "common/config/pci.h"
#include "common/config/pipeline_memory.h"
#include "common/machine/sysfs.h"

struct nodes {
    uint64_t room_bytes[NUMA_NODES_MAX], taken_bytes[NUMA_NODES_MAX];
};

/* Returns how many of those bytes the node has no room for. */
static uint64_t take(struct nodes *nodes, int64_t node, uint64_t bytes)
{
    if (node < 0 || node >= NUMA_NODES_MAX)
        return bytes;
    uint64_t taken_bytes = min_u64(bytes, nodes->room_bytes[node]);

    nodes->room_bytes[node] -= taken_bytes;
    nodes->taken_bytes[node] += taken_bytes;
    return bytes - taken_bytes;
}

static void find_room(struct nodes *nodes, uint64_t page_bytes)
{
    for (unsigned node = 0; node < NUMA_NODES_MAX; node++) {
        int64_t pages =
            sysfs_number("devices/system/node/node%u/hugepages/hugepages-%ukB/free_hugepages", node,
                         (unsigned)(page_bytes >> 10));

        nodes->room_bytes[node] = pages > 0 ? (uint64_t)pages * page_bytes : 0;
    }
}

/* Returns how many bytes it placed. A port's pools are of no use in halves. */
static uint64_t place_ports(struct nodes *nodes, const struct testbed *testbed,
                            const struct host_conf *host)
{
    uint64_t placed_bytes = 0;
    struct pci_device pci;

    for (size_t i = 0; i < host->port_count; i++) {
        if (!pci_parse(host->ports[i].device, &pci))
            continue;
        int64_t node = sysfs_number("bus/pci/devices/%s/numa_node", pci.address);
        uint64_t bytes = pipeline_memory_port_bytes(testbed, &host->ports[i]);

        if (node >= 0 && node < NUMA_NODES_MAX && nodes->room_bytes[node] >= bytes)
            placed_bytes += bytes - take(nodes, node, bytes);
    }
    return placed_bytes;
}

const char *numa_memory_option(const struct testbed *testbed, const struct host_conf *host,
                               uint64_t page_bytes, unsigned own_node, char option[NUMA_OPTION_MAX])
{
    uint64_t bytes = pipeline_memory_bytes(testbed, host);
    struct nodes nodes = { 0 };
    int count = NUMA_NODES_MAX;

    find_room(&nodes, page_bytes);
    uint64_t placed_bytes = place_ports(&nodes, testbed, host);
    uint64_t left_bytes = take(&nodes, own_node, bytes - placed_bytes);

    for (int node = 0; node < NUMA_NODES_MAX; node++)
        left_bytes = take(&nodes, node, left_bytes);
    if (!placed_bytes || left_bytes) {
        snprintf(option, NUMA_OPTION_MAX, "-m%u", (unsigned)(bytes >> 20));
        return option;
    }
    while (!nodes.taken_bytes[count - 1])
        count--;
    for (int node = 0, used = 0; node < count; node++)
        used += snprintf(option + used, NUMA_OPTION_MAX - (size_t)used, "%s%u",
                         node ? "," : "--socket-mem=", (unsigned)(nodes.taken_bytes[node] >> 20));
    return option;
}
