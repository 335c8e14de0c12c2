/*
 * Which stages of a pipeline live, as files in its runtime folder. Unlike the primary's socket they
 * answer while the primary waits for a stage, which is when they matter. Needs no DPDK.
 */
#pragma once

#include <jansson.h>

#include "common/util/runtime.h"

/* The lock of an `anytest host` that restarts the stages. */
#define ROSTER_SUPERVISOR "supervisor"

/*
 * The primary's list, itself first: [{name, state, pid, restarts}], with the state "absent",
 * "ready", "hung", "stopped", "dead" or "failed". Releases `stages`; NULL withdraws the list.
 */
int roster_write(const struct runtime *runtime, json_t *stages, struct error *err);

/* NULL while the primary starts or quits. */
json_t *roster_read(const struct runtime *runtime);

/* The entry of that name, or NULL. */
json_t *roster_find(const json_t *stages, const char *stage);

/* Whether an entry's process had the slot when the primary last looked: "ready" or "hung". */
bool roster_in_service(const json_t *entry);

/* A held stage was stopped on purpose, and its supervisor leaves it so. */
int roster_hold(const struct runtime *runtime, const char *stage, bool held, struct error *err);
bool roster_is_held(const struct runtime *runtime, const char *stage);
