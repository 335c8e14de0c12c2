/* One traced process's part of a trace: a folder with a trace.h5, and a stream for each thread. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#include "common/trace/call_ring.h"
#include "common/util/error.h"

/* What the parts that one `anytest trace` writes have in common. */
struct trace_session {
    const char *folder;
    const char *job;  /* as the launcher names it, or "" */
    const char *rank; /* likewise */
    const char *name; /* of its socket, and unique */
    bool tsc;
    uint64_t base_ticks, base_ns; /* the same instant; the latter since 1970 */
    double ns_per_tick;
};

/* Whether a process has posted without libibverbs. The later ones outweigh the earlier. */
enum bypass {
    BYPASS_NONE,
    BYPASS_SEEN,
    BYPASS_WITH_CUDA,
};

struct trace_part {
    const struct trace_session *session;
    char *folder;
    pid_t pid;
    uint64_t image;
    char program[64];
    const char *untraced; /* why it has no calls; NULL if it has */
    GPtrArray *streams;
    uint64_t started_ns;
    /* So far: */
    uint64_t requests, dropped;
    enum bypass bypass;
};

/* It is on disk after the first part_add_ring() or part_finish(). */
struct trace_part *part_new(const struct trace_session *session, pid_t pid, uint64_t image,
                            const char *program);

/* Takes the mapping, even after a failure. */
int part_add_ring(struct trace_part *part, struct call_ring *ring, struct error *err);

/* Moves what the rings hold into the files. Returns how many records, or a negative errno. */
int64_t part_drain(struct trace_part *part, struct error *err);

/* Shows readers what has been drained. */
int part_commit(struct trace_part *part, struct error *err);

/* Drains, commits, and marks it whole. */
int part_finish(struct trace_part *part, struct error *err);

void part_free(struct trace_part *part);
