#include "primary/model/arbiter.h"

#include "common/util/base.h"

#define QUANTUM_BYTES 1024

uint32_t arbiter_pick(struct arbiter *arbiter, uint32_t waiting)
{
    uint32_t turn = arbiter->turn;

    /* A queue that runs dry keeps no credit, or it could save up for a burst. */
    if (!(waiting >> turn & 1) && arbiter->credit_bytes[turn] > 0)
        arbiter->credit_bytes[turn] = 0;
    while (arbiter->credit_bytes[turn] <= 0) {
        uint32_t later = waiting & ~((2U << turn) - 1);

        turn = (uint32_t)__builtin_ctz(later ? later : waiting);
        arbiter->credit_bytes[turn] +=
            QUANTUM_BYTES * (arbiter->weights ? (int64_t)max_u64(arbiter->weights[turn], 1) : 1);
    }
    arbiter->turn = turn;
    return turn;
}
