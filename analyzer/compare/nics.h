/* The ports and NICs of two runs, side by side. */
#pragma once

#include <jansson.h>

/*
 * [{name, group, a, b}] from two results' "nics", where a group is "versions", "settings" or
 * "counters". The versions and settings that differ are appended to `changes` too.
 */
json_t *nics_compare(const json_t *a, const json_t *b, json_t *changes);
