/* Analyzes a stored run or a capture. */
#pragma once

#include "analyzer/core/result.h"
#include "analyzer/draft/draft.h"
#include "analyzer/source/locate.h"

/* All zero asks for the whole of it. */
struct analysis_request {
    bool some_trials;
    bool undrawn; /* as in struct result */
    uint32_t first_trial, last_trial;
    uint64_t link_rate_bps;      /* of a capture, or 0 */
    const char *const *captures; /* all its files, in place of the location's one */
    size_t capture_count;
    struct draft **draft; /* if set, a capture's traffic goes into a new one there */
    struct draft_limits draft_limits;
};

/* Opens `result` and fills it. It keeps a pointer into `location`. */
int analyze_location(const struct location *location, struct analysis_request request,
                     struct result *result, struct error *err);
