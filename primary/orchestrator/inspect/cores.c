#include "primary/orchestrator/inspect/cores.h"

#include <inttypes.h>
#include <stdlib.h>

int64_t cores_node_of(const struct device *device)
{
    return *device->pci.text ? sysfs_number("bus/pci/devices/%s/numa_node", device->pci.text) : -1;
}

bool cores_on_node(uint32_t core, int64_t node)
{
    return node < 0 || !sysfs_access("devices/system/cpu/cpu%u/node%" PRId64, core, node);
}

int64_t cores_first_sibling(uint32_t core)
{
    struct sysfs_text list =
        sysfs_line("devices/system/cpu/cpu%u/topology/thread_siblings_list", core);

    return *list.text ? strtoll(list.text, NULL, 10) : -1;
}
