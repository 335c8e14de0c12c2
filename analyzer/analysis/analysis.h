/* Runs the invariants and the measures over a source. */
#pragma once

#include "analyzer/core/result.h"

struct draft;

/* The name of measure `index`; NULL past the last. */
const char *analysis_measure_name(size_t index);

/* Reads the source to its end and fills an opened result. */
int analysis_run(struct source *source, struct result *result, struct error *err);

/* The same, and a capture's traffic also goes into `draft`, unless that is NULL. */
int analysis_run_drafting(struct source *source, struct draft *draft, struct result *result,
                          struct error *err);
