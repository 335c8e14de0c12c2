/* What a host finds out about itself for the doctor. These only read, and send nothing. */
#pragma once

#include "common/machine/device.h"
#include "common/util/error.h"
#include "primary/orchestrator/checks/check_list.h"

struct checked_host {
    const struct testbed *testbed;
    const struct host_conf *host;
    struct device *devices; /* as device_find() numbers them */
    size_t count;
    json_t *snapshots; /* gets snapshot_lines() of each device, by its name */
};

/*
 * The answer to `examine`: {checks, versions, snapshots}, the last two by device. With `discover`
 * the host's RDMA devices and its tools for the lab are checked too, whether or not the testbed
 * names them.
 */
json_t *checks_answer(const struct testbed *testbed, const struct host_conf *host, bool discover);

/*
 * The answer to `survey`: {devices}, one for each RoCE v2 address of each RDMA device's port. An
 * mlx5 function whose RoCE is switched off has one for each address of its interfaces.
 * doctor/answers.c reads both answers.
 */
int inventory_answer(json_t **answer, struct error *err);

/* Programs, hugepages, the runtime folder, locked memory, privileges and cores. */
void check_machine(struct check_list *checks, const struct checked_host *self);

/* The driver, and whether the device can be opened. False if further checks are pointless. */
bool check_driver(struct check_list *checks, const struct device *device);

/* IOMMU, link, MTU, GID, class and counters. `address` is a NIC's, or NULL. */
void check_device(struct check_list *checks, const struct link_conf *link,
                  const struct device *device, const struct roce_ip *address);
