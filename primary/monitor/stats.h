/* The counters by port, peer and stage, as docs/reference/stages.md describes them. */
#pragma once

#include <jansson.h>

#include "common/shm/stage.h"

struct stats {
    /* Set these three, and zero the rest. */
    const struct control *control;
    const struct host_conf *host;
    const struct runtime *runtime;

    /* `stats --zero` stores counts here, and they are shown less these from then on. */
    uint64_t row_zeroes[PEERS_MAX][COUNTER_COUNT], stage_zeroes[SLOTS_MAX][COUNTER_COUNT];
    bool has_trial; /* the two below, and the plan, are those of a trial that has started */
    bool in_trial[PEERS_MAX];
    uint64_t failures_before[PEERS_MAX];
};

void stats_begin_trial(struct stats *stats);

/* With `zero`, the counters that it shows start again from 0. */
json_t *stats_read(struct stats *stats, const char *filter, bool zero);
