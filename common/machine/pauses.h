/* What drivers' pause counters mean. Pure. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether any of these counters, {name: count}, is one whose meaning is known. */
bool pauses_understood(json_t *counters);

/*
 * Appends to `rows` what happened to one interface between two readings of its counters: a row
 * {device, direction, priority, frames, ns} for each direction and priority that was paused. A
 * pause of the whole link has no priority. Where the driver counts only frames, `ns` is the most
 * that they can have asked for, and the row has `at_most`.
 */
void pauses_between(const char *interface, json_t *before, json_t *after, uint64_t link_bps,
                    json_t *rows);
