/* The analyzer, run as a program. A request to stop that comes meanwhile ends it: -EINTR. */
#pragma once

#include <jansson.h>

#include "common/util/error.h"

#define ANALYZER_PROGRAM "anytest-analyze"

/* Has it print its summary and write its files; returns its exit status. */
int analysis_report(const char *folder, struct error *err);

/* The result of a trace's trials, with no verdict on the whole. It prints and writes nothing. */
int analysis_result(const char *path, json_t **result, struct error *err);

/* The names that a scenario may give in `measures`, then NULL: one block, to be freed. */
int analysis_measures(const char ***names, struct error *err);
