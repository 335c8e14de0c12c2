/* The stages as the primary sees them: their health, their orders and their costs. */
#pragma once

#include <jansson.h>

#include "common/util/roster.h"
#include "primary/model/model.h"
#include "primary/stages/timeline.h"

struct stage_health {
    uint64_t heartbeat_ns, silent_ns;
    bool died;      /* the slot's last process ended without saying so */
    bool disturbed; /* it was missing from some of this trial */
    uint32_t lives_at_load;
};

struct stages {
    struct control *control;
    const struct runtime *runtime;
    struct stage *own; /* the primary's slot */
    struct trial_timeline *timeline;
    struct model *model; /* NULL on the wall clock */
    struct stage_health health[SLOTS_MAX];
    struct roster roster; /* as last written */
    uint64_t checked_ns;

    /* The trial. */
    bool trial_open;                             /* from `load` until `drain` is answered */
    uint64_t reclaimed_mbufs;                    /* since its load */
    uint64_t run_wall_ns, run_cpu_ns[SLOTS_MAX]; /* when it was told to run */
};

/*
 * health.c: notices stages that come, hang or end, repairs after each, and keeps the roster. Cheap
 * enough for every loop that waits; never call it while the model runs.
 */
void stages_check_health(struct stages *stages);

/* The stage of that slot is missing. An open trial that needs it is void, and its stimulus ends. */
void stages_note_missing(struct stages *stages, uint32_t index);

/* The slot's state, counting a process that died without saying so as gone. */
enum stage_state stages_state(const struct stages *stages, const struct slot *slot);

/* Fails, naming it, when that stage is not there to serve. */
int stages_require(const struct stages *stages, const struct slot *slot, struct error *err);

/* orders.c: returns once each stage has carried the order out. */
int orders_give(struct stages *stages, enum phase phase, struct error *err);

/* Stops the traffic of a trial that nobody will drain, and has the logger commit its records. */
void orders_abandon(struct stages *stages);

/* Does that, and dismisses the stages. */
void orders_quit(struct stages *stages);

/* costs.c: just before the order to run. */
void costs_begin(struct stages *stages);

/* Once the trial is drained: adds to its host object, and to `rows`, one for each slot. */
void costs_report(struct stages *stages, json_t *host, json_t *rows);
