/* A bundle's short capture. The caller checks the stream. */
#pragma once

#include "analyzer/export/export.h"

#define EXCERPT_FRAMES 5000U

/* The start of the run's frames.pcapng, which `in` reads. */
int excerpt_copy(const struct exported *run, FILE *in, FILE *out, struct error *err);

/* Headers made from a trial's first records. `trace_path` holds run->shown. */
int excerpt_rebuild(const struct exported *run, const char *trace_path, uint32_t trial, FILE *out,
                    struct error *err);
