/* Merges the streams' parts of a trial in order of time, and puts them on the trial's clock. */
#pragma once

#include "analyzer/source/source.h"
#include "common/trace/stream_reader.h"

struct merge;

/* In a part that has not `ended`, a flow that the trial does not have becomes FLOW_NONE. */
struct merge *merge_open(struct source_trial *trial);
void merge_close(struct merge *merge);

/* `first_port` is added to each frame's port, so that hosts' ports stay apart. */
void merge_add(struct merge *merge, struct stream_part part, struct stream_reader *reader,
               uint8_t first_port);

/* As source_ops.read. It sets the trial's record runs, and its `damage`, which ends it early. */
ssize_t merge_read(struct merge *merge, bool cnps_may_lag, const struct record **batch,
                   struct error *err);
void merge_rewind(struct merge *merge);
