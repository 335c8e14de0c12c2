/* Merges stretches of streams in order of time, and puts them on the trial's clock. */
#pragma once

#include "analyzer/source/streak.h"
#include "common/trace/stream_reader.h"

#define MERGE_BATCH 4096U

/* One stream's part of a trial. */
struct stretch {
    struct stream_reader *reader;
    uint64_t first_row, end_row;
    uint64_t start_ns;  /* the trial's start on that host's clock */
    uint8_t first_port; /* added to each frame's port, so that hosts' ports stay apart */
};

struct merge;

/* A record whose flow is not below `flow_count` gets FLOW_NONE. NULL: no memory. */
struct merge *merge_open(size_t flow_count);
int merge_add(struct merge *merge, const struct stretch *stretch);

/* As source_ops.read. */
ssize_t merge_read(struct merge *merge, const struct record **batch, struct error *err);

/* Those of the latest batch. */
const struct streak *merge_streaks(const struct merge *merge, size_t *count);
void merge_close(struct merge *merge);
