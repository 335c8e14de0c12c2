/* Deficit weighted round robin among a few queues, in bytes. */
#pragma once

#include <stdint.h>

#define ARBITER_QUEUES 16U

/* All zero is ready, with equal weights. */
struct arbiter {
    const uint32_t *weights;
    uint32_t turn;
    int64_t credit_bytes[ARBITER_QUEUES];
};

/* Whose turn it is among the `waiting` bits, of which there is at least one. */
uint32_t arbiter_pick(struct arbiter *arbiter, uint32_t waiting);

/* Charges for what the picked queue has sent. */
static inline void arbiter_charge(struct arbiter *arbiter, uint32_t wire_bytes)
{
    arbiter->credit_bytes[arbiter->turn] -= wire_bytes;
}
