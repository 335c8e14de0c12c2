/* Sets two analyzed runs side by side. */
#pragma once

#include "analyzer/core/result.h"

struct compared {
    const char *path; /* as the user gave it */
    json_t *settings; /* of settings_read(); NULL for a capture */
    struct result result;
};

/* Fails unless both come from one kind of testbed, or both from captures. */
int compare_check_alike(const struct compared *a, const struct compared *b, struct error *err);

/* Fills an opened result. */
void compare_runs(const struct compared *a, const struct compared *b, struct result *result);
