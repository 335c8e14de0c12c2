/* The checks that a host makes of itself. They only read, and send nothing. */
#pragma once

#include "common/machine/device.h"
#include "common/util/error.h"
#include "primary/orchestrator/doctor/checkup.h"

struct patient {
    const struct testbed *testbed;
    const struct host_conf *host;
    struct device *devices; /* as device_find() numbers them */
    size_t count;
};

/*
 * The answer to `examine`: {checks, versions}, the latter by device. With `discover` in the
 * request, the host's RDMA devices and its tools for the lab are checked too, testbed or no.
 */
int examine_host(const json_t *request, json_t **answer, struct error *err);

/* Programs, hugepages, the runtime folder, locked memory, privileges and cores. */
void examine_machine(struct checkup *checkup, const struct patient *patient);

/* The driver, and whether the device can be opened. False if further checks would be idle. */
bool examine_driver(struct checkup *checkup, const struct device *device);

/* IOMMU, link, MTU, GID, class and counters. `address` is a NIC's, or NULL. */
void examine_device(struct checkup *checkup, const struct link_conf *link,
                    const struct device *device, const struct roce_ip *address);
