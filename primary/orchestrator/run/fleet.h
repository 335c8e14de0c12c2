/* All the hosts of an experiment. While it waits for one, the others' leases are kept alive. */
#pragma once

#include "primary/orchestrator/remote/connection.h"

struct fleet {
    struct remote *hosts;
    size_t count;
    struct scratch lab;
    bool attach;         /* to a pipeline that is running already */
    unsigned generation; /* earlier starts into the same folder */
    uint64_t lease_ns;
    int signals_heeded; /* one more request to stop than this ends any wait, with -EINTR */
};

/* Starts them side by side. Each one's answer is then its first status. */
int fleet_start(struct fleet *fleet, const struct config *config, const char *name,
                const char *folder, struct error *err);

/* Has the site's only host ship the folder that an earlier run left on it. */
int fleet_fetch(const struct launch_site *site, const char *depot, struct error *err);

/* Waits for the answers to all that remote_ask() has sent. */
int fleet_gather(struct fleet *fleet, const char *op, struct error *err);

/* Sends every host the request, which it releases, and waits for their answers. */
int fleet_ask(struct fleet *fleet, json_t *request, struct error *err);

/* Safe on a fleet that is all zero or half started. */
void fleet_stop(struct fleet *fleet);
