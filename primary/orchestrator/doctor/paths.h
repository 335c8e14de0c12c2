/* The pairs of ports and NICs between which a testbed's tests send. */
#pragma once

#include "common/config/config.h"
#include "common/util/list.h"

struct path_end {
    const struct host_conf *host;
    struct port_conf *port; /* one of these two */
    const struct nic_conf *nic;
};

struct path {
    struct path *next;
    const char *name; /* "host-a p0 - host-b mlx5_0" */
    enum role role;
    struct path_end sender, receiver;
};

/*
 * Every port and NIC, in each of its roles, with the first device of the opposite role, as tests
 * pair them. The list lies in the arena.
 */
struct path *paths_list(const struct testbed *testbed);

/* Changes the testbed's roles and the first flow's ends, so that the flow takes this path. */
void path_take(const struct path *path, struct config *config);
