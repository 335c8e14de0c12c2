/*
 * Sees a NIC fall behind. No NIC says when a frame left, but mlx5 says how many it still holds, and
 * one that it holds after its time is late.
 */
#pragma once

#include "common/shm/control.h"
#include "tx-engine/batch.h"

#define BACKLOG_MARKS 512U /* a queue holds no more frames than that */

/* One TX queue's batches that are not yet known to have left. */
struct backlog_queue {
    uint64_t handed; /* frames, so far */
    uint32_t oldest, next;
    struct backlog_mark {
        uint64_t handed, due_ns; /* at a batch's end */
    } marks[BACKLOG_MARKS];
};

struct nic_backlog {
    struct backlog_queue queues[HOST_PORTS_MAX];
};

/* Just before the batch is sent. Returns the least by which the frames ahead of it are late. */
uint64_t backlog_add(struct nic_backlog *backlog, const struct control *control, uint32_t lane,
                     const struct batch *batch);
