/* The queue that a burst built, as observed facts alone: what a search explores with. */
#include <errno.h>
#include <stdlib.h>

#include "analyzer/measures/cp/marks.h"

static int queue_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct marks *marks = marks_fit(state, trial, result);
    int rc = marks ? 0 : -ENOMEM;

    free(marks);
    return rc;
}

const struct measure measure_queue = PASSAGES_MEASURE("queue", queue_end);
