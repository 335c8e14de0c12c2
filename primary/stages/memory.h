/* Lays out shared memory: the control block, the stages' slots and their rings. */
#pragma once

#include "common/shm/stage.h"

/* The suffix ends the name of each stream. */
int memory_open(const struct testbed *testbed, const struct host_conf *host,
                const char *stream_suffix, struct control **control, struct error *err);

/* A ring with one producer and one consumer, whose storage starts on a page. */
int memory_ring(struct rte_ring **ring, size_t element_bytes, uint32_t count, struct error *err);
