/* Tells what a path given by the user holds. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "common/util/error.h"

struct location {
    bool is_trace; /* else a capture */
    char file[PATH_MAX];
    char folder[PATH_MAX]; /* the run's, if the trace is its trace.h5; else "" */
};

int source_locate(const char *path, struct location *location, struct error *err);
