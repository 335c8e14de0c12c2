/* Frames in order of departure, with their records: what `prepare` hands to `send`. */
#pragma once

#include <stdalign.h>

#include "common/trace/record.h"

#define BATCH_MAX 128U

struct rte_mbuf;

struct batch {
    uint64_t release_ns; /* the clock pacer's: it must not reach the port sooner */
    uint32_t frame_count, record_count;
    uint32_t port_mask;
    uint32_t fillers, drops;
    uint32_t recorded_bytes; /* on the wire, of the frames that have a record */
    struct rte_mbuf *frames[BATCH_MAX];
    uint8_t ports[BATCH_MAX];
    /* A filler has no record, and a dropped packet has a record but no frame. */
    alignas(64) struct record records[BATCH_MAX];
};

static inline void batch_clear(struct batch *batch)
{
    batch->release_ns = 0;
    batch->frame_count = batch->record_count = batch->port_mask = 0;
    batch->fillers = batch->drops = batch->recorded_bytes = 0;
}

static inline bool batch_is_full(const struct batch *batch)
{
    return (batch->frame_count | batch->record_count) >= BATCH_MAX;
}

static inline bool batch_is_empty(const struct batch *batch)
{
    return !batch->frame_count && !batch->record_count;
}
