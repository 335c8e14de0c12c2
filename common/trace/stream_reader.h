/* Reads a stream of records, which its logger may still be writing. */
#pragma once

#include <sys/types.h>

#include "common/trace/record.h"
#include "common/util/error.h"

struct stream_reader;

/* Opens the stream that the trace at `trace_path` links under `name`. */
int stream_reader_open(const char *trace_path, const char *name, struct stream_reader **reader,
                       struct error *err);

/* Opens a stream by its own path. */
int stream_reader_open_file(const char *path, struct stream_reader **reader, struct error *err);

/* Names the pipeline that wrote it; 0 if none did. */
uint64_t stream_reader_pipeline(const struct stream_reader *reader);

/* The rows that were committed when it was opened. To see more, close it and open it again. */
uint64_t stream_reader_rows(const struct stream_reader *reader);

/* Returns the rows read, fewer than `count` only at the end, or a negative errno. */
ssize_t stream_reader_read(struct stream_reader *reader, uint64_t first_row, struct record *records,
                           size_t count, struct error *err);

void stream_reader_close(struct stream_reader *reader);
