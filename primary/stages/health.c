#include <errno.h>

#include "common/shm/futex.h"
#include "primary/stages/repair.h"
#include "primary/stages/stages.h"

#define CHECK_GAP_NS (2 * NS_PER_MS)
/* Time in which we did not run ourselves, as on a suspended machine, counts against no stage. */
#define SILENCE_STEP_MAX_NS (200 * NS_PER_MS)

enum stage_state stages_state(const struct stages *stages, const struct slot *slot)
{
    enum stage_state state = (enum stage_state)slot->state;

    if (state == STATE_READY && slot->pid != stages->control->primary_pid &&
        !runtime_is_locked(stages->runtime, slot->name))
        return slot->state == STATE_FAILED ? STATE_FAILED : STATE_GONE;
    return state;
}

int stages_require(const struct stages *stages, const struct slot *slot, struct error *err)
{
    switch (stages_state(stages, slot)) {
    case STATE_READY:
        return 0;
    case STATE_ABSENT:
        return error_set(err, -ESRCH, "stage %s has not been started", slot->name);
    case STATE_FAILED:
        return error_set(err, -EIO, "stage %s failed: %s", slot->name, slot->error.text);
    default:
        return error_set(err, -ESRCH, "stage %s is gone", slot->name);
    }
}

void stages_note_missing(struct stages *stages, uint32_t index)
{
    if (!stages->trial_open || stages->control->slots[index].kind == STAGE_LOGGER)
        return;
    stages->health[index].disturbed = true;
    timeline_stop(stages->timeline);
    /* A real device must be left to fall silent before the next trial; the model is made anew. */
    if (stages->model)
        stages->timeline->end_ns =
            min_u64(stages->timeline->end_ns, stages->control->trial.stop_ns);
}

/* A process holds its lock until its last thread has gone. anytest-solo's threads have none. */
static bool has_ended(const struct stages *stages, const struct slot *slot)
{
    uint32_t lives = slot->lives;

    return lives != slot->mended && slot->pid != stages->control->primary_pid &&
           (slot->outlived == lives || !runtime_is_locked(stages->runtime, slot->name));
}

static void release_slot(struct stages *stages, uint32_t index)
{
    struct slot *slot = &stages->control->slots[index];

    stages->health[index].died = slot->state != STATE_GONE;
    stages->reclaimed_mbufs += repair_after(stages->control, slot);
    if (slot->state != STATE_FAILED)
        slot->state = STATE_GONE;
    slot->wake_ns = slot->handed_ns = TIME_NEVER;
    slot->finished = slot->granted;
    stages_note_missing(stages, index);
    futex_set(&slot->mended, slot->lives); /* releases the repairs to a successor */
}

static void time_silence(struct stage_health *health, const struct slot *slot, uint64_t step_ns)
{
    uint64_t heartbeat_ns = slot->heartbeat_ns;
    bool silent = slot->state == STATE_READY && heartbeat_ns == health->heartbeat_ns;

    health->silent_ns = silent ? health->silent_ns + step_ns : 0;
    health->heartbeat_ns = heartbeat_ns;
}

static enum roster_state listed_state(const struct stages *stages, uint32_t index)
{
    const struct stage_health *health = &stages->health[index];
    const struct slot *slot = &stages->control->slots[index];

    switch (atomic_load(&slot->state)) {
    case STATE_ABSENT:
        return ROSTER_ABSENT;
    case STATE_READY:
        return health->silent_ns > stages->control->tester.hang_timeout_ns ? ROSTER_HUNG
                                                                           : ROSTER_READY;
    case STATE_FAILED:
        return ROSTER_FAILED;
    default:
        return health->died ? ROSTER_DEAD : ROSTER_STOPPED;
    }
}

static struct roster_entry list_stage(const struct stages *stages, uint32_t index)
{
    const struct slot *slot = &stages->control->slots[index];
    struct roster_entry entry = { .state = listed_state(stages, index) };
    uint32_t lives = slot->lives;

    entry.pid = slot->pid; /* after the state, so that a ready stage has its own */
    entry.restarts = lives - (lives > 0);
    snprintf(entry.name, sizeof(entry.name), "%s", slot->name);
    return entry;
}

/* A write that fails is tried again at the next check. */
static void keep_roster(struct stages *stages)
{
    struct roster roster = { .count = stages->control->slot_count };
    struct error ignored;
    bool changed = false;

    for (uint32_t i = 0; i < roster.count; i++) {
        const struct roster_entry *was = &stages->roster.stages[i];

        roster.stages[i] = list_stage(stages, i);
        changed |=
            roster.stages[i].state != was->state || roster.stages[i].restarts != was->restarts;
    }
    if (changed && stages->control->open && !roster_write(stages->runtime, &roster, &ignored))
        stages->roster = roster;
}

void stages_check_health(struct stages *stages)
{
    struct control *control = stages->control;
    uint64_t now_ns = monotonic_ns(), step_ns = now_ns - stages->checked_ns;

    if (step_ns < CHECK_GAP_NS)
        return;
    stages->checked_ns = now_ns;
    for (uint32_t i = 1; i < control->slot_count; i++) {
        if (has_ended(stages, &control->slots[i]))
            release_slot(stages, i);
        time_silence(&stages->health[i], &control->slots[i], min_u64(step_ns, SILENCE_STEP_MAX_NS));
    }
    keep_roster(stages);
}
