/* An end-to-end scenario that offers the traffic of a capture again. */
#pragma once

#include "analyzer/core/result.h"

/* Fails if `path` exists; "-" is standard output. */
int draft_check_unused(const char *path, struct error *err);

/* Writes it from the result's "traffic", and never replaces a file. */
int draft_write(const struct result *result, const char *path, struct error *err);
