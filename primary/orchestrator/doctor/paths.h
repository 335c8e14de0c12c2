/* The pairs of ports and NICs between which a testbed's tests send. Pure. */
#pragma once

#include "common/config/config.h"

#define PATH_NAME_MAX (4 * CONFIG_NAME_MAX + 8)

struct path_end {
    const struct host_conf *host;
    const struct port_conf *port; /* one of these two */
    const struct nic_conf *nic;
};

struct path {
    enum role role;
    struct path_end sender, receiver;
};

/*
 * Every port and NIC, in each of its roles, with the first device of the opposite role, as tests
 * pair them. Returns how many there are, and fills in `paths` unless it is NULL.
 */
size_t paths_list(const struct testbed *testbed, struct path *paths);

/* "host-a p0 - host-b mlx5_0". Returns `text`. */
const char *path_name(const struct path *path, char text[PATH_NAME_MAX]);

/* Changes the testbed's roles and the first flow's ends, so that the flow takes this path. */
void path_take(const struct path *path, struct config *config);

static inline const char *path_end_name(const struct path_end *end)
{
    return end->port ? end->port->name : end->nic->name;
}
