/*
 * A clean result is earned. Each key in a command's scope ends in exactly one state, which
 * "coverage" lists by role, and an open key that needs an answer forbids exit status 0.
 */
#pragma once

#include "analyzer/core/result.h"

/* From the best to the worst. */
enum coverage_state {
    COVERAGE_DOES_NOT_APPLY,
    COVERAGE_IN_ORDER,
    COVERAGE_NOT_JUDGED, /* measured, with nothing to hold it against */
    COVERAGE_OPEN,
    COVERAGE_AT_FAULT,
};

/* What one device or one test showed of one key. */
struct covered {
    const char *key;
    const char *device; /* or NULL */
    enum coverage_state state;
    const char *reason; /* why it is open, or does not apply */
    bool needs_answer; /* it is declared or expected, or can cause a symptom that is not excluded */
    struct covered *next;
};

struct coverage_row {
    struct coverage_row *next;
    enum role role;
    struct covered *keys;
    /* Of a fingerprint or a diagnosis: */
    bool searched;
    size_t devices;            /* of which anything was learnt */
    struct trial_size largest; /* of each */
    const char *untested;      /* why not all was tested, or NULL */
};

/* The role's row, made if there is none. */
struct coverage_row *coverage_row(struct coverage_row **rows, enum role role);

/* A key that is noted several times keeps its worst state. */
void coverage_note(struct coverage_row *row, struct covered covered);

size_t coverage_count(struct coverage_row *rows, enum coverage_state state);

/* A clause on the open keys that need an answer, or NULL if there are none. */
const char *coverage_shortfall(const struct result *result);
