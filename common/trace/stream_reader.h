/* Reads a stream of records, which its logger may still be writing. */
#pragma once

#include <sys/types.h>

#include "common/trace/record.h"
#include "common/util/error.h"

struct stream_reader;

/* Opens the stream that the trace at `trace_path` links under `name`. */
int stream_reader_open(const char *trace_path, const char *name, struct stream_reader **reader,
                       struct error *err);

/* The rows that were committed when it was opened. */
uint64_t stream_reader_rows(const struct stream_reader *reader);

/* Returns the rows read, fewer than `count` only at the end, or a negative errno. */
ssize_t stream_reader_read(struct stream_reader *reader, uint64_t first_row, struct record *records,
                           size_t count, struct error *err);

void stream_reader_close(struct stream_reader *reader);
