/* Lays out shared memory: the control block, the stages' slots and their rings. */
#pragma once

#include "primary/primary.h"

int memory_open(struct primary *primary, struct error *err);

/* A ring with one producer and one consumer, whose storage starts on a page. */
int memory_ring(struct rte_ring **ring, size_t element_bytes, uint32_t count, struct error *err);
