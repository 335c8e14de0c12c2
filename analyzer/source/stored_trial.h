/* The one place that reads the run and trial objects of docs/reference/trace-format.md. */
#pragma once

#include "analyzer/source/source.h"

/* Fills in what a source says of the whole run, and takes "files" out of the run object. */
void stored_run_read(const struct trace_meta *meta, struct source *source);

/* All of a trial that needs no loading of its scenario and testbed. */
struct source_trial stored_trial_read(const struct trace_meta *meta, size_t row);
