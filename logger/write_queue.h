/*
 * Block writes to one file, several in flight and retired in order. Whatever io_uring refuses or
 * cuts short is finished with pwrite, and what O_DIRECT refuses goes through the page cache.
 */
#pragma once

#include <liburing.h>

#include "common/util/base.h"

#define WRITE_BLOCK_BYTES 4096U
#define WRITE_QUEUE_DEPTH 8U

/* `data`, `offset` and `bytes` are multiples of the block. The data must stay until it retires. */
struct block_write {
    const void *data;
    uint64_t offset;
    uint32_t bytes;
    uint32_t padding; /* the last bytes, which only fill the block */
};

struct write_counts {
    uint64_t uring, plain;
};

struct write_queue {
    int fd;
    bool has_uring, use_uring;
    struct io_uring uring;
    struct queued_write {
        struct block_write write;
        uint32_t done_bytes;
        bool in_flight;
    } entries[WRITE_QUEUE_DEPTH];
    uint32_t oldest, next;
    uint64_t written_offset; /* all data before it is in the file */
    struct write_counts counts;
};

/* The queue does not own `fd`. */
void write_queue_open(struct write_queue *queue, int fd, uint64_t offset, bool io_uring);

static inline uint32_t write_queue_length(const struct write_queue *queue)
{
    return queue->next - queue->oldest;
}

/* There must be room. No two in the queue share a block, and none leaves a hole before it. */
void write_queue_add(struct write_queue *queue, struct block_write write);

/* Retires what has finished, waiting until at most `keep` are left. An error empties the queue. */
int write_queue_retire(struct write_queue *queue, uint32_t keep);

/* Writes the file's first block at once, out of order and uncounted. */
int write_first_block(int fd, const void *block);

/* Waits for what is in flight, and drops the rest. */
void write_queue_close(struct write_queue *queue);
