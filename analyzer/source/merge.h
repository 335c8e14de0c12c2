/* Merges stretches of streams in order of time, and puts them on the trial's clock. */
#pragma once

#include "analyzer/source/record_run.h"
#include "common/trace/stream_reader.h"

#define MERGE_BATCH 4096U

/* One stream's part of a trial. */
struct stretch {
    const char *name;
    struct stream_reader *reader;
    uint64_t first_row, end_row;
    uint64_t start_ns;  /* the trial's start on that host's clock */
    uint8_t first_port; /* added to each frame's port, so that hosts' ports stay apart */
    bool ended;         /* the trace gives `end_row`, so that no row is another trial's */
    bool has_checksum;
    uint32_t checksum;
};

struct merge;

/* In a stretch that has not `ended`, a flow that is not below `flow_count` becomes FLOW_NONE. */
struct merge *merge_open(size_t flow_count);
int merge_add(struct merge *merge, const struct stretch *stretch);

/* As source_ops.read. Damage ends the trial early. */
ssize_t merge_read(struct merge *merge, const struct record **batch, struct error *err);

/* A clause that says which stream was found damaged, and how; or NULL. */
const char *merge_damage(const struct merge *merge);

/* Those of the latest batch. */
const struct record_run *merge_record_runs(const struct merge *merge, size_t *count);
void merge_close(struct merge *merge);
