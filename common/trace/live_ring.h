/*
 * The live ring: the latest records of each stream, in plain shared memory that needs no DPDK. The
 * logger overwrites it and never waits; any number of watchers read it, and find out afterwards
 * what they missed. Rows are numbered as in the streams, and row i lies at i % LIVE_ROWS.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "common/config/testbed.h"
#include "common/trace/record.h"
#include "common/util/runtime.h"

#define LIVE_VERSION 1 /* bump with any change to this layout */
#define LIVE_ROWS (1U << 18)
#define LIVE_STREAMS_MAX (2 + 2 * LANES_MAX)

/* Writer: the logger. */
struct live_stream {
    alignas(64) _Atomic uint64_t first_row; /* none before it was copied */
    _Atomic uint64_t claimed_row;           /* those up to it may be half written */
    _Atomic uint64_t end_row;
    alignas(64) struct record rows[LIVE_ROWS];
};

struct live_ring {
    uint32_t version, stream_count;
    _Atomic uint64_t wanted_until_ns; /* writers: the watchers; by monotonic_ns() */
    /* Writer: the logger, which sets start_ns before the end_rows, and now_ns after. */
    alignas(64) _Atomic uint64_t start_ns; /* of the trial, and so its identity */
    _Atomic uint64_t now_ns;               /* stands still once the stimulus has stopped */
    struct live_stream streams[LIVE_STREAMS_MAX];
};

/* For the primary. It takes no memory until it is fed. Returns the descriptor that keeps it. */
int live_ring_create(const struct runtime *runtime, uint32_t stream_count, struct error *err);

int live_ring_attach(const struct runtime *runtime, struct live_ring **ring, struct error *err);
void live_ring_detach(struct live_ring *ring);

/* Copies what is new of rows `first_row` to `end_row`, which lie in a ring of `place_count`. */
void live_stream_feed(struct live_stream *stream, const struct record *places, uint32_t place_count,
                      uint64_t first_row, uint64_t end_row);

/* Rows before this are gone. Asked after reading, it tells whether what was read is whole. */
static inline uint64_t live_stream_oldest_row(const struct live_stream *stream)
{
    atomic_thread_fence(memory_order_acquire); /* pairs with the fence in live_stream_feed() */
    uint64_t claimed_row = stream->claimed_row;

    return max_u64(stream->first_row, excess_u64(claimed_row, LIVE_ROWS));
}
