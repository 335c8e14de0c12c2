/*
 * A search chooses trials from what earlier ones showed. It is a pure function, written as if it
 * ran its trials one after another: search_run() answers from the results so far, and at the first
 * trial that has not been run it notes that trial and returns NULL, upon which the search returns.
 * The caller runs the trial and calls the search again from its beginning.
 *
 * A diagnosis repeats the trial that measured a key among ever fewer idle QPs and senders. So a
 * trial opens as few of them as it can, and one that needs many has a `lean` form.
 */
#pragma once

#include <jansson.h>

#include "common/config/scenario.h"
#include "common/config/testbed.h"

#define SEARCH_TRIALS_MAX 128 /* for one role */
#define SEARCH_PURPOSE_MAX 128
#define SEARCH_DURATION_MAX_NS (20 * NS_PER_S)

/* Among how much the device is tested. 0: as little as the scenario itself has. */
struct scale {
    uint32_t device; /* which sender NIC in rp, which receiver NIC in np */
    uint32_t qps, senders, mtu_bytes;
};

struct search {
    const struct testbed *testbed; /* its link, ports and limits; never its `declared` */
    const json_t *results;         /* one for each trial so far */
    size_t replayed;
    const void *context;     /* the command's own */
    struct scale scale;      /* applies to every trial, until the search changes it */
    const char *const *keys; /* the parameters that are wanted, up to a NULL; NULL: all */
    bool rough;              /* figures need only be good enough to tell a departure */
    bool lean;               /* a fault is known: open the fewest QPs that can show it again */
    double round_trip_ns;    /* as the latest gates saw it; 0 if they did not */
    json_t *standing;        /* tags for every trial, until the search changes them */
    json_t *asked;           /* the scenario and keys of each step so far */
    json_t *tags;            /* for the next trial's entry in the trace */

    /* The trial that it wants next, if `scenario` is set. */
    const char *scenario;
    json_t *sets;
    char purpose[SEARCH_PURPOSE_MAX];
    size_t pooled; /* its result also covers so many trials before it */
};

/* A KEY=VALUE for the next search_run(), as --set takes it. */
void search_set(struct search *search, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Makes the next search_run()'s result that of all trials from `mark` on, as one run. */
void search_pool_since(struct search *search, size_t mark);

static inline size_t search_mark(const struct search *search)
{
    return search->replayed;
}

/*
 * The result.json of a shipped scenario with the keys set since the last call, or NULL if the
 * search must return. A trial that the testbed cannot run has a result with nothing in it.
 */
const json_t *search_run(struct search *search, const char *scenario, const char *purpose, ...)
    __attribute__((format(printf, 3, 4)));

/* An earlier step again, as a fresh trial at the present scale. */
const json_t *search_repeat(struct search *search, size_t step, const char *purpose, ...)
    __attribute__((format(printf, 3, 4)));

/* The result of all trials from `mark` on, as one run, without a further trial. */
const json_t *search_review(struct search *search, size_t mark);

/* Tells the analyzer what the next trial is for. Takes `value`. */
void search_tag(struct search *search, const char *name, json_t *value);

/* Replaces the tags that all further trials carry. Takes `tags`. */
void search_stand(struct search *search, json_t *tags);

struct scale search_scale_of(const struct search *search, size_t step);

/* Whether the device answered in every trial so far. */
bool search_all_answered(const struct search *search);

/* Whether any of these parameters, up to a NULL, is wanted. */
bool search_wants(const struct search *search, ...) __attribute__((sentinel));

/* Frees what the search has built; `scenario` and `sets` end with it. */
void search_close(struct search *search);

/* Questions to ask of a result. A figure that is not there is NAN, a choice "". */
double search_figure(const json_t *result, const char *key);
double search_width(const json_t *result, const char *key); /* of its interval, over its value */
const char *search_choice(const json_t *result, const char *key);
const json_t *search_measured(const json_t *result, const char *key);
const json_t *search_observed(const json_t *result, const char *key);
bool search_held(const json_t *result, const char *invariant);

/* A result's entry for its last trial, which has "measured" and "undetermined" of its own. */
const json_t *search_last_trial(const json_t *result);

/* The longest trial that may be asked for. */
uint64_t search_longest_ns(const struct testbed *testbed);

/* G1 to G4. False if the search must return: a trial is pending, or a gate has failed. */
bool search_gates(struct search *search, enum role role);

/* G4 from so many sender NICs to the first receiver NIC, with no port. False likewise. */
bool search_gate_verbs(struct search *search, uint32_t senders);

/* The go-back-N checks of each end and their figures. They come last in their role's search. */
void search_np_transport(struct search *search);
void search_rp_transport(struct search *search);

/* The fingerprint of each role, gates first. */
void search_role(struct search *search, enum role role);
void search_np(struct search *search);
void search_rp(struct search *search);
void search_cp(struct search *search);
