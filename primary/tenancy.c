#include "primary/tenancy.h"

#include "common/shm/futex.h"
#include "common/util/roster.h"
#include "primary/repair.h"
#include "primary/trial.h"

#define TEND_NS (2 * NS_PER_MS)
/* Time in which we did not run ourselves, as on a suspended machine, counts against no stage. */
#define SILENCE_STEP_MAX_NS (200 * NS_PER_MS)

enum listed_state {
    LISTED_ABSENT,
    LISTED_READY,
    LISTED_HUNG,
    LISTED_STOPPED,
    LISTED_DEAD,
    LISTED_FAILED
};

/* A process holds its lock until its last thread has gone. anytest-solo's threads have none. */
static bool has_ended(const struct primary *primary, const struct slot *slot)
{
    uint32_t lives = slot->lives;

    return lives != slot->mended && slot->pid != primary->control->primary_pid &&
           (slot->outlived == lives || !runtime_is_locked(&primary->runtime, slot->name));
}

static void clear_up(struct primary *primary, uint32_t index)
{
    struct slot *slot = &primary->control->slots[index];

    primary->tenancies[index].died = slot->state != STATE_GONE;
    repair_after(primary, slot);
    if (slot->state != STATE_FAILED)
        slot->state = STATE_GONE;
    slot->wake_ns = slot->handed_ns = TIME_NEVER;
    slot->finished = slot->granted;
    trial_disturb(primary, index);
    futex_set(&slot->mended, slot->lives); /* releases the repairs to a successor */
}

static void listen_to_heart(struct tenancy *tenancy, const struct slot *slot, uint64_t step_ns)
{
    uint64_t heartbeat_ns = slot->heartbeat_ns;
    bool silent = slot->state == STATE_READY && heartbeat_ns == tenancy->heartbeat_ns;

    tenancy->silent_ns = silent ? tenancy->silent_ns + step_ns : 0;
    tenancy->heartbeat_ns = heartbeat_ns;
}

static enum listed_state listed_state(const struct primary *primary, uint32_t index)
{
    const struct tenancy *tenancy = &primary->tenancies[index];
    const struct slot *slot = &primary->control->slots[index];

    switch (atomic_load(&slot->state)) {
    case STATE_ABSENT:
        return LISTED_ABSENT;
    case STATE_READY:
        return tenancy->silent_ns > primary->control->tester.hang_timeout_ns ? LISTED_HUNG
                                                                             : LISTED_READY;
    case STATE_FAILED:
        return LISTED_FAILED;
    default:
        return tenancy->died ? LISTED_DEAD : LISTED_STOPPED;
    }
}

static json_t *list_stage(const struct primary *primary, uint32_t index)
{
    static const char *const states[] = { "absent", "ready", "hung", "stopped", "dead", "failed" };
    const struct slot *slot = &primary->control->slots[index];
    uint64_t listed = primary->tenancies[index].listed;
    uint32_t lives = (uint32_t)(listed >> 8);

    return json_pack("{ss ss si si}", "name", slot->name, "state", states[listed & 0xff], "pid",
                     (int)slot->pid, "restarts", (int)(lives - (lives > 0)));
}

static void keep_roster(struct primary *primary)
{
    const struct control *control = primary->control;
    struct error ignored;
    bool changed = false;

    for (uint32_t i = 0; i < control->slot_count; i++) {
        uint64_t listed = listed_state(primary, i) | (uint64_t)control->slots[i].lives << 8;

        changed |= listed != primary->tenancies[i].listed;
        primary->tenancies[i].listed = listed;
    }
    if (!changed || !control->open)
        return;

    json_t *stages = json_array();

    for (uint32_t i = 0; i < control->slot_count; i++)
        json_array_append_new(stages, list_stage(primary, i));
    if (roster_write(&primary->runtime, stages, &ignored))
        primary->tenancies[0].listed = 0; /* try again */
}

void tenancy_tend(struct primary *primary)
{
    struct control *control = primary->control;
    uint64_t now_ns = monotonic_ns(), step_ns = now_ns - primary->tended_ns;

    if (step_ns < TEND_NS)
        return;
    primary->tended_ns = now_ns;
    for (uint32_t i = 1; i < control->slot_count; i++) {
        if (has_ended(primary, &control->slots[i]))
            clear_up(primary, i);
        listen_to_heart(&primary->tenancies[i], &control->slots[i],
                        min_u64(step_ns, SILENCE_STEP_MAX_NS));
    }
    keep_roster(primary);
}
