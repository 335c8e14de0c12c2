/* All the hosts of an experiment. While it waits for one, the others' leases are kept alive. */
#pragma once

#include "primary/orchestrator/remote/connection.h"

struct fleet {
    struct host_connection *hosts;
    size_t count;
    struct scratch lab;
    bool attach;         /* to a pipeline that is running already */
    unsigned generation; /* earlier starts into the same folder */
    uint64_t lease_ns;
    int signals_heeded; /* one more request to stop than this ends any wait, with -EINTR */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `host` is a name. */
#define EACH_HOST(host, fleet)                                                                     \
    for (struct host_connection *host = (fleet)->hosts; host < (fleet)->hosts + (fleet)->count;    \
         host++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Starts them side by side. Each one's answer is then its first status. */
int fleet_start(struct fleet *fleet, const struct config *config, const char *name,
                const char *folder, struct error *err);

/* Has the site's only host upload the folder, so named, that an earlier run left on it. */
int fleet_fetch(const struct launch_site *site, const char *left_folder, struct error *err);

/* Waits for the answers to all that connection_ask() has sent. */
int fleet_gather(struct fleet *fleet, enum op op, struct error *err);

/* Sends every host the request, and waits for their answers. */
int fleet_ask(struct fleet *fleet, struct request request, struct error *err);

/* Appends the `ends` of each host whose latest answer is to `op`. */
void fleet_add_ends(const struct fleet *fleet, enum op op, GArray *ends);

/* Safe on a fleet that is all zero or half started. */
void fleet_stop(struct fleet *fleet);
