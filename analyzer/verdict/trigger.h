/* The smallest set-up in which a fault shows, read from the trials that probed it. */
#pragma once

#include "analyzer/base/text.h"

struct trigger {
    json_t *bounds;      /* such as {"qps": {"at_least": 48}}; the caller's */
    const json_t *trial; /* the smallest that shows the fault */
    const json_t *drawn; /* one that shows it and has charts */
    size_t showing;      /* how many trials do */
};

/* A bound is given only where the very next smaller set-up was tried and did not show the fault. */
struct trigger trigger_find(const json_t *trials, const char *key, const char *device);

/* "with 48 or more QPs", or "" for none. */
struct phrase trigger_phrase(const json_t *bounds);
