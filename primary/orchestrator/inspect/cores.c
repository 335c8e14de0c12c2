#include "primary/orchestrator/inspect/cores.h"

#include <ctype.h>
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

/* A list reads "2-5,8". */
bool cores_listed(const char *list, uint32_t core)
{
    struct sysfs_text line = sysfs_line("devices/system/cpu/%s", list);

    for (char *at = line.text; isdigit((unsigned char)*at); at += *at == ',') {
        unsigned long first = strtoul(at, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;

        if (first <= core && core <= last)
            return true;
    }
    return false;
}

int64_t cores_first_sibling(uint32_t core)
{
    struct sysfs_text list =
        sysfs_line("devices/system/cpu/cpu%u/topology/thread_siblings_list", core);

    return *list.text ? strtoll(list.text, NULL, 10) : -1;
}
