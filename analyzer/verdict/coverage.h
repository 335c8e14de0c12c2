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
    const char *role, *key, *device; /* the device may be "" */
    enum coverage_state state;
    const char *reason; /* why it is open, or does not apply */
    bool needs_answer;  /* it is declared or expected, or can cause a symptom named or seen */
};

/* The role's row of "coverage", made if there is none. */
json_t *coverage_row(struct result *result, const char *role);

/* A key that is noted several times keeps its worst state. */
void coverage_note(struct result *result, struct covered covered);

/* A clause on the open keys that need an answer, or NULL if there are none. */
json_t *coverage_shortfall(const struct result *result);
