/* A whole run as one compressed file: a trace whose streams are datasets in place of links. */
#pragma once

#include "common/trace/meta.h"

struct packed_stream {
    struct packed_stream *next;
    const char *stored_name, *name; /* in the trace that is read, and in the file that is written */
    bool needed; /* by a complete trial. Any other may be missing from a run that was cut short. */
};

/* Comes before any other use of a trace: after a write that failed, HDF5 would crash at exit. */
void trace_pack_prepare(void);

/* Writes `meta` to `path`, with those streams of the trace at `from`. */
int trace_pack(const char *from, const struct trace_meta *meta, const struct packed_stream *streams,
               const char *path, struct error *err);
