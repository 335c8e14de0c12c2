/* The counters by port, peer and stage, as docs/watching.md describes them. It writes to no stage.
 */
#pragma once

#include <jansson.h>

#include "common/shm/stage.h"

struct stats {
    /* Set these three, and zero the rest. */
    const struct control *control;
    const struct host_conf *host;
    const struct runtime *runtime;

    json_t *zeroes; /* by section and row: the values that its counters are shown above */
    bool has_trial; /* the two below, and the plan, are those of a trial that has started */
    bool in_trial[PEERS_MAX];
    uint64_t failures_before[PEERS_MAX];
};

void stats_begin_trial(struct stats *stats);

/* `request`, if any, may hold `filter`, and `zero` to reset what is shown after it is read. */
json_t *stats_read(struct stats *stats, const json_t *request);

void stats_free(struct stats *stats);
