/* A whole run as one compressed file: a trace whose streams are datasets in place of links. */
#pragma once

#include "common/trace/meta.h"

/* Comes before any other use of a trace: after a write that failed, HDF5 would crash at exit. */
void trace_pack_prepare(void);

/*
 * Writes `shown` to `path`, with the records of the trace at `from`, of which `stored` is the
 * metadata. The two may give a stream different names, but list the streams in one order.
 */
int trace_pack(const char *from, const struct trace_meta *stored, const struct trace_meta *shown,
               const char *path, struct error *err);
