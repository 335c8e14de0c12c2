/* A trial's snapshots, each with the port or NIC that it is of. */
#pragma once

#include "analyzer/source/source.h"
#include "common/plan/plan.h"

struct snapshot_cursor {
    size_t next_host, next_device;
    /* Set by snapshots_next(): */
    json_t *snapshot;
    const struct host_conf *host;
    const struct nic_conf *nic; /* NULL: a port */
    size_t host_index, index;   /* among the testbed's hosts, and the host's ports or NICs */
};

/* Start from all zero. False after the last. */
bool snapshots_next(const struct source_trial *trial, struct snapshot_cursor *cursor);

/* The channel of some flow that ends at the cursor's device; SIZE_MAX if it took no part. */
size_t snapshots_channel(const struct source_trial *trial, const struct snapshot_cursor *cursor);

/* A clause on the first device of the trial's flows that was paused or paused others; or NULL. */
json_t *snapshots_pause_clause(const struct source_trial *trial);
