/*
 * A run on a pipeline that was started by hand. That pipeline's logger keeps its own streams, so
 * each trial's rows are copied to the run's folder, which then stands alone.
 */
#pragma once

#include <jansson.h>

#include "common/util/runtime.h"

struct borrowing;

/* The answer of a running primary to `describe`: its `testbed` and `stream_dir`. */
int borrowing_describe(const struct runtime *runtime, json_t **description, struct error *err);

/* Begins an empty stream in the run's folder for each that `status` lists. */
int borrowing_open(const struct runtime *runtime, const char *folder, const json_t *status,
                   struct borrowing **borrowing, struct error *err);

/* Copies the rows that an answer to `drain` names, and renumbers them in it. */
int borrowing_copy(struct borrowing *borrowing, json_t *drained, struct error *err);

void borrowing_close(struct borrowing *borrowing);
