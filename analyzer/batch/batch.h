/* Runs of many trials that the user listed: a suite's tests, and a sweep's points. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "analyzer/core/result.h"

/* Each comes before the verdict, for a run of its command: they add "tests" and "sweep". */
void suite_conclude(struct result *result);
void sweep_conclude(struct result *result);

/* A file that the orchestrator left beside the trace; NULL if there is none. */
static inline json_t *batch_load(const struct result *result, const char *name)
{
    char path[PATH_MAX];

    if (result->files)
        return json_deep_copy(json_object_get(result->files, name));
    if (!result->folder || !*result->folder ||
        snprintf(path, sizeof(path), "%s/%s", result->folder, name) >= (int)sizeof(path))
        return NULL;
    return json_load_file(path, 0, NULL);
}

/* Of another run's tests, that of the same name and device; failing that, the first of the name. */
const json_t *suite_counterpart(const json_t *tests, const json_t *test);
