/* A measure reads records once and writes results. To add one, write its file and list it in
 * analysis/analysis.c. */
#pragma once

#include "analyzer/core/exhibit.h"
#include "analyzer/source/channel.h"

/* Its state starts zeroed and lives through all its trials. Any function may be NULL. */
struct measure {
    const char *name;
    bool always;         /* it runs even if the scenario does not name it */
    bool reads_bins;     /* EVIDENCE_BINS serves it as EVIDENCE_FRAMES; see common/trace/bin.h */
    bool live;           /* `anytest watch` runs it */
    bool any_path;       /* a change of path cannot mislead it; nor can it one that is `live` */
    bool per_trial;      /* its state starts zeroed in every trial, so it can have no `finish` */
    bool shared;         /* those with the same `records` have one state, which is fed once */
    unsigned evidence;   /* enum evidence: it sees only trials that have all of these */
    unsigned invariants; /* enum invariant: what its results rest on, unless it says otherwise */
    size_t state_bytes;
    void (*will_be_drawn)(void *state); /* before each trial, unless the result is `undrawn` */
    /* These four return 0, -ENOMEM, or the error of a pager. */
    int (*begin_trial)(void *state, const struct source_trial *trial);
    int (*records)(void *state, const struct source_trial *trial, const struct record *records,
                   size_t count);
    int (*end_trial)(void *state, const struct source_trial *trial, struct result *result);
    int (*leave_trial)(void *state); /* frees a trial's state; may be repeated, or cut one short */
    /*
     * Whether it still needs CNPs in order of time with other streams' records. Without this
     * function, a measure that runs `always` never does, and any other always does.
     */
    bool (*needs_cnps_in_order)(const void *state);
    void (*finish)(void *state, struct result *result);
    void (*close)(void *state); /* frees what the state points to, even in mid-trial */
};
