/* One group's continuous load on one port, shared by streams.c and its fast path. */
#pragma once

#include "common/util/random.h"
#include "tx-engine/engine.h"

#define CATCH_UP_PACKETS 64 /* after a hold-up, at most so many leave faster than the rate */

struct stream {
    struct tx_source source;
    const struct plan_group *group;
    const struct shape *shapes;
    uint64_t message_wire_bytes; /* for READ, of its responses */
    uint64_t start_ps, next_ps, stop_ps;
    uint64_t gap_ps[PLACES]; /* after a packet at that place; all 0 while silent */
    uint32_t qps, first_qp;  /* of the group's, in their turns, those on this port and lane */
    uint8_t tos;
    struct random random;
    uint32_t head, tail, mask;
    uint32_t ready[]; /* a ring of QPs, counted within the group */
};

/*
 * Follows a packet that the stream has just sent with as many more as are alike and leave before
 * `bound_ps`. A QP must be waiting, with a WRITE or SEND with no jitter that no rule concerns.
 */
void stream_burst(struct engine *engine, struct stream *stream, uint64_t bound_ps);
