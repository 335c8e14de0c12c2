/*
 * What a poll's mbufs hold, and when those frames arrived on the host's clock: by their timestamps,
 * or else when polled.
 */
#pragma once

#include "common/shm/stage.h"

#define ARRIVALS_MAX 128U

struct rte_mbuf;

struct arrival_clock {
    struct shm_port *port;
    uint64_t sampled_ns, latest_ns;
};

struct arrivals {
    const uint8_t *frames[ARRIVALS_MAX];
    uint64_t times_ns[ARRIVALS_MAX];
    uint32_t bytes[ARRIVALS_MAX];
    bool chained; /* a frame has several segments, of which this has the first */
};

/* For a burst that has just been polled, and is not empty. */
void arrivals_read(struct arrivals *arrivals, struct arrival_clock *arrival,
                   const struct stage *stage, struct rte_mbuf *const *mbufs, uint32_t count);
