/*
 * Which stages of a pipeline live, as files in its runtime folder. Unlike the primary's socket they
 * answer while the primary waits for a stage, which is when they matter. Needs no DPDK.
 */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "common/util/runtime.h"

/* The lock of an `anytest host` that restarts the stages. */
#define ROSTER_SUPERVISOR "supervisor"
#define ROSTER_STAGES_MAX 20

enum roster_state {
    ROSTER_ABSENT,
    ROSTER_READY,
    ROSTER_HUNG,
    ROSTER_STOPPED,
    ROSTER_DEAD,
    ROSTER_FAILED,
    ROSTER_GONE, /* stopped or dead, in an answer to `status` */
};

struct roster_entry {
    char name[16];
    enum roster_state state;
    pid_t pid;
    uint32_t restarts;
    const char *error; /* why it failed, in an answer to `status`; borrowed */
};

struct roster {
    struct roster_entry stages[ROSTER_STAGES_MAX]; /* the primary is the first */
    size_t count;
};

/* NULL withdraws the roster. */
int roster_write(const struct runtime *runtime, const struct roster *roster, struct error *err);

/* False, and empty, while the primary starts or quits. */
bool roster_read(const struct runtime *runtime, struct roster *roster);

/* The entry of that name, or NULL. */
const struct roster_entry *roster_find(const struct roster *roster, const char *stage);

/* Whether there is an entry, and its process had the slot when the primary last looked. */
static inline bool roster_in_service(const struct roster_entry *entry)
{
    return entry && (entry->state == ROSTER_READY || entry->state == ROSTER_HUNG);
}

const char *roster_state_name(enum roster_state state);
json_t *roster_entry_json(const struct roster_entry *entry, bool with_pid);
json_t *roster_to_json(const struct roster *roster);
struct roster roster_from_json(const json_t *list);

/* A held stage was stopped on purpose, and its supervisor leaves it so. */
int roster_hold(const struct runtime *runtime, const char *stage, bool held, struct error *err);
bool roster_is_held(const struct runtime *runtime, const char *stage);
