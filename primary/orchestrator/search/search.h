/*
 * A search chooses trials from what earlier ones showed. It is a pure function, written as if it
 * ran its trials one after another: search_run() answers from the results so far, and at the first
 * trial that has not been run it notes that trial and returns NULL, upon which the search returns.
 * The caller runs the trial and calls the search again from its beginning.
 *
 * A diagnosis repeats the trial that measured a key among ever fewer idle QPs and senders, and can
 * find no trigger below the trial's own. So a trial opens as few QPs and senders as it can.
 */
#pragma once

#include <jansson.h>

#include "common/config/scenario.h"
#include "common/config/testbed.h"

#define SEARCH_TRIALS_MAX 64 /* for one role */
#define SEARCH_DURATION_MAX_NS (20 * NS_PER_S)

struct search {
    const struct testbed *testbed; /* its link, ports and limits; never its `declared` */
    const json_t *results;         /* one for each trial so far */
    size_t replayed;

    /* The trial that it wants next, if `scenario` is set. The caller frees `sets`. */
    const char *scenario;
    json_t *sets;
    char purpose[128];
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

/* Questions to ask of a result. A figure that is not there is NAN, a choice "". */
double search_figure(const json_t *result, const char *key);
const char *search_choice(const json_t *result, const char *key);
const json_t *search_measured(const json_t *result, const char *key);
const json_t *search_observed(const json_t *result, const char *key);
bool search_held(const json_t *result, const char *invariant);

/* The longest trial that may be asked for. */
uint64_t search_longest_ns(const struct testbed *testbed);

/* The fingerprint of each role, gates first. */
void search_np(struct search *search);
void search_rp(struct search *search);
void search_cp(struct search *search);
