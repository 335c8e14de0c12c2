/* The versions and settings that a trace records, and those that differ between two. */
#pragma once

#include "analyzer/core/result.h"

/* Flat, by dotted name. A trace with no trial is refused. */
int settings_read(const char *trace_path, json_t **settings, struct error *err);

/* [{"name", "a", "b"}], each side null where it has no such setting. */
json_t *settings_changed(json_t *a, json_t *b);

/*
 * [{"name", "group", "a", "b"}] for the ports and NICs of two runs, where a group is "versions",
 * "settings" or "counters". The versions and settings that differ are appended to `changes` too.
 */
json_t *settings_compare_nics(const struct result *a, const struct result *b, json_t *changes);

/* The kind of testbed; of NULL settings, "capture". */
const char *settings_kind(const json_t *settings);
