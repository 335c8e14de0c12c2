/* Runs the invariants and the measures over a source. */
#pragma once

#include "analyzer/core/result.h"

/* The name of measure `index`; NULL past the last. */
const char *analysis_measure_name(size_t index);

/* Reads the source to its end and fills an opened result. */
int analysis_run(struct source *source, struct result *result, struct error *err);
