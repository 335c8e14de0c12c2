/* What one trial says of a suite's test. */
#pragma once

#include "analyzer/core/result.h"

struct attempt {
    json_t *misses; /* {key: {"text", and "expectation" or "baseline" if it is from one}} */
    json_t *doubt;  /* why, with no miss, it still is no pass; or NULL */
};

/* `baseline` is the same test's entry in the baseline, or NULL. Release both members. */
struct attempt attempt_judge(const json_t *trial, const json_t *baseline);
