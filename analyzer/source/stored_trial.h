/* Reads the run and trial objects of docs/reference/trace-format.md. */
#pragma once

#include "analyzer/source/source.h"

/* Fills in what a source says of the whole run, and takes "files" out of the run object. */
void stored_run_read(const struct trace_meta *meta, struct source *source);

/* A JSON file that lies in a run's folder, beside the trace; NULL if it cannot be read. */
json_t *stored_file_read(const char *folder, const char *name);

/* All of a trial that needs no loading of its scenario and testbed. */
struct source_trial stored_trial_read(const struct trace_meta *meta, size_t row);
