/* A configuration with only some of its testbed's ports and NICs. */
#pragma once

#include "common/config/config.h"

/* For each host, a bit for each of its ports and then each of its NICs. */
struct subset_choice {
    uint64_t devices[TESTBED_HOSTS_MAX];
};

struct subset {
    struct config config; /* borrows the whole's other lists; never given to config_free() */
    struct host_conf hosts[TESTBED_HOSTS_MAX];
    struct port_conf ports[TESTBED_HOSTS_MAX][HOST_PORTS_MAX];
    struct nic_conf nics[TESTBED_HOSTS_MAX][HOST_NICS_MAX];
};

/* A host with nothing chosen is left out. Free it. */
struct subset *subset_of(const struct config *whole, const struct subset_choice *choice);

/* The NICs alone, which need no DPDK port to work. */
struct subset *subset_of_nics(const struct config *whole);
