/*
 * Stands beside a host's trials: takes the snapshots, and watches the pause counters between them.
 * It sees each request before the primary does, and adds to the answers.
 */
#pragma once

#include "common/machine/device.h"

struct witness {
    struct device *devices; /* those that the kernel knows */
    size_t count;
    uint64_t link_bps, limit_ns;
    json_t *befores; /* a snapshot of each, from `arm` until `drain` */
    uint64_t next_poll_ns;
    json_t *overpaused; /* how this trial passed limits.pause, or NULL */
};

int witness_open(struct witness *witness, const struct testbed *testbed,
                 const struct host_conf *host);
void witness_close(struct witness *witness);

void witness_request(struct witness *witness, const char *op);
void witness_answer(struct witness *witness, const char *op, json_t *answer);
