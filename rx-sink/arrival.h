/* When a queue's frames arrived, on the host's clock: by their timestamps, or else when polled. */
#pragma once

#include "common/shm/stage.h"

struct rte_mbuf;

struct arrival_clock {
    struct shm_port *port;
    uint64_t sampled_ns, latest_ns;
};

/* For a burst that has just been polled, and is not empty. */
void arrival_time(struct arrival_clock *arrival, const struct stage *stage,
                  struct rte_mbuf *const *frames, uint64_t *times_ns, uint32_t count);
