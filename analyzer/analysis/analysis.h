/* Runs the invariants and the measures over a source. */
#pragma once

#include "analyzer/core/result.h"

struct draft;

/* The name of measure `index`; NULL past the last. */
const char *analysis_measure_name(size_t index);

/* Reads the source to its end and fills an opened result. A capture also goes into any `draft`. */
int analysis_run(struct source *source, struct draft *draft, struct result *result,
                 struct error *err);
