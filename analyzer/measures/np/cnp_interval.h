/*
 * Reads a receiver's CNP limiter from CE marks and the CNPs that answered them. A limiter lets a
 * CNP out for the first mark that comes at least its interval after the last, so the interval lies
 * within one mark's spacing below the gap between CNPs. docs/reports.md gives the method.
 */
#pragma once

#include "analyzer/source/source.h"
#include "analyzer/stats/running.h"

#define LIMITER_GAPS_MIN 5U

#define LIMITER_SCOPES 4U

extern const char *const limiter_scope_names[LIMITER_SCOPES]; /* by enum np_scope */

struct event {
    uint64_t time_ns;
    size_t channel; /* of the marked data, for a CNP too */
};

/* Both lists are in order of time, and cover the same stretch of one trial. */
struct exchange {
    const struct source_trial *trial;
    const struct event *marks, *cnps;
    size_t mark_count, cnp_count;
};

enum limiter_outcome {
    LIMITER_MEASURED,
    LIMITER_SPARSE_MARKS, /* both bounds */
    /* These give an upper bound, if any QP had a few CNPs: */
    LIMITER_TOO_FEW,
    LIMITER_ALL_ANSWERED,
    LIMITER_CAPACITY,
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
    struct estimate interval_ns; /* NAN where there is no bound */
    enum np_scope scope;         /* the coarsest grouping that explains the gaps */
    bool capacity_bound;         /* after a first burst, something slower paced all CNPs */
    struct running cluster;      /* the gaps that the estimate rests on */
    double spacing_ns;           /* of the marks of one limiter */
    struct limiter_gap *gaps;    /* all under that grouping; the caller frees them */
    size_t gap_count;
};

/* Returns 0 or -ENOMEM. */
int limiter_read(const struct exchange *exchange, struct limiter_reading *reading);

/* From the first mark to its CNP, if nothing before that mark could have drawn it; else NAN. */
double exchange_first_latency_ns(const struct exchange *exchange);

/* The latency of each mark that follows a silence too long to leave its CNP in doubt. */
struct running exchange_latencies(const struct exchange *exchange, double interval_ns);
