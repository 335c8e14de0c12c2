/*
 * Fits a receiver's CNP limiter from CE marks and the CNPs that answered them. A limiter lets a
 * CNP out for the first mark that comes at least its interval after the last, so the interval lies
 * within one mark's spacing below the gap between CNPs. docs/reference/receivers.md gives the
 * method.
 */
#pragma once

#include <glib.h>

#include "analyzer/core/measure.h"

#define LIMITER_GAPS_MIN 5U
#define LIMITER_SCOPES 4 /* of enum np_scope */

struct cnp_event {
    uint64_t time_ns;
    size_t channel; /* of the marked data, for a CNP too */
};

/* Both lists are in order of time, and cover the same stretch of one trial. */
struct cnp_log {
    const struct source_trial *trial;
    const struct cnp_event *marks, *cnps;
    size_t mark_count, cnp_count;
};

enum limiter_outcome {
    LIMITER_MEASURED,
    /* These bound the interval on both sides: */
    LIMITER_SPARSE_MARKS,
    LIMITER_CLUMPED_MARKS,
    /* These give an upper bound, if any QP had a few CNPs: */
    LIMITER_TOO_FEW,
    LIMITER_ALL_ANSWERED,
    LIMITER_CAPACITY,
    LIMITER_OUTRUN,
    LIMITER_IRREGULAR,
    LIMITER_COARSE_CLOCK,
};

struct limiter_gap {
    uint64_t time_ns; /* of the CNP that ends it */
    double gap_ns;
    double widest_ns;  /* the widest spacing of the marks that may have drawn that CNP */
    double typical_ns; /* the spacing in which the limiter most likely opened */
};

struct limiter_reading {
    enum limiter_outcome outcome;
    struct estimate interval_ns;    /* NAN where there is no bound */
    enum np_scope scope;            /* the coarsest grouping that explains the gaps */
    bool capacity_bound;            /* after a first burst, something slower paced all CNPs */
    struct running cluster;         /* the gaps that the estimate rests on */
    double spacing_ns;              /* of the marks of one limiter */
    const struct limiter_gap *gaps; /* all under that grouping; they last as long as the trial */
    size_t gap_count;
};

/* cnp_interval.c */

/* `path_noise_ns` is by how much the delay of a packet is known to vary, or 0. */
struct limiter_reading cnp_interval_fit(const struct cnp_log *events, double path_noise_ns);

/* Of all its gaps, in the cluster or not. */
struct running limiter_all_gaps(const struct limiter_reading *reading);

bool cnp_log_marks_one_qp(const struct cnp_log *events);

/* cnp_gaps.c: what follows from one guess at who shares a limiter. */

/* How many limiters the log's marks and CNPs belong to, under each scope. */
void limiter_counts(const struct cnp_log *events, size_t counts[LIMITER_SCOPES]);

/* Fills `gaps`, which has room for one for each CNP. Returns how many. */
size_t limiter_gaps(const struct cnp_log *events, enum np_scope scope, struct limiter_gap *gaps);

/* How many CNPs such limiters would have let out for the log's marks. */
size_t limiter_predict_cnps(const struct cnp_log *events, enum np_scope scope, double interval_ns);

/*
 * How many CNPs came before a cap on their total rate took hold; all of them if none did. Behind a
 * token bucket they run ahead of their final pace at first, and then keep to it closely.
 */
size_t limiter_cnps_before_cap(const struct cnp_log *events);

/*
 * Whether the first CNPs came faster than a limiter of that gap lets them. Noise can hide where a
 * cap took hold and leave this to be seen, which is enough to doubt a figure but not to blame.
 */
bool limiter_cnps_outrun(const struct cnp_log *events, double gap_ns);

/* cnp_latency.c */

/* From the first mark to its CNP, if nothing before that mark could have drawn it; else NAN. */
double cnp_first_latency_ns(const struct cnp_log *events);

/* The latency of each mark that follows a silence too long to leave its CNP in doubt. */
struct running cnp_latencies(const struct cnp_log *events, double interval_ns);
