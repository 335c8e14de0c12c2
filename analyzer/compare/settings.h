/* The versions and settings that a trace records, and those that differ between two. */
#pragma once

#include "analyzer/core/result.h"

/* Flat, by dotted name. A trace with no trial is refused. */
int settings_read(const char *trace_path, json_t **settings, struct error *err);

/* [{"name", "a", "b"}], each side null where it has no such setting. */
json_t *settings_changed(json_t *a, json_t *b);

/* The kind of testbed; of NULL settings, "capture". */
const char *settings_kind(const json_t *settings);
