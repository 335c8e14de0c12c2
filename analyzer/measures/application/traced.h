/* Where a traced application's time goes. */
#pragma once

#include "analyzer/measures/application/ucx_calls.h"
#include "analyzer/source/calls/calls.h"
#include "analyzer/stats/series.h"

enum traced_count {
    TRACED_SIZE,
    TRACED_DEPTH, /* requests under way on a QP, after each post */
    TRACED_BURST, /* requests that a thread posts with no completion or pause between them */
    TRACED_COUNTS
};

struct traced {
    struct job job;                   /* its ranks are the processes */
    struct layer layers[LAYER_COUNT]; /* the queue is the time above verbs; no total or wire */
    struct layer counts[TRACED_COUNTS];
    struct ucx_calls ucx;
    uint64_t start_ns, end_ns; /* the first post, and the last post or completion */
    uint64_t completed, received, refused;
    struct series bytes;
    const char *stalled_gain; /* a clause, or NULL */
};

/* Reads every part. Findings on single processes go into the result. */
int traced_measure(struct traced *traced, const struct call_trace *trace, struct result *result,
                   struct error *err);

/* In traced_report.c: the rest of the result, up to the verdict. Returns what it showed. */
struct job_symptom traced_report(struct traced *traced, const struct call_trace *trace,
                                 struct result *result);
