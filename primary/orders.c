#include "primary/orders.h"

#include <errno.h>
#include <sched.h>

#include "common/shm/cpu_pin.h"
#include "common/shm/futex.h"
#include "common/util/roster.h"
#include "primary/tenancy.h"

#define ORDER_TIMEOUT_S 120 /* tens of thousands of real QPs take a while */
#define PARTING_TIMEOUT_S 5
/* After a signal, in all: for the stages to carry out what is left to order, and to be gone. */
#define SIGNALLED_ORDERS_NS NS_PER_S
#define SIGNALLED_PARTING_NS (2 * NS_PER_S)
#define RECHECK_NS NS_PER_MS

enum stage_state orders_stage_state(const struct primary *primary, const struct slot *slot)
{
    enum stage_state state = (enum stage_state)slot->state;

    if (state == STATE_READY && slot->pid != primary->control->primary_pid &&
        !runtime_is_locked(&primary->runtime, slot->name))
        return slot->state == STATE_FAILED ? STATE_FAILED : STATE_GONE;
    return state;
}

int orders_check_stage(const struct primary *primary, const struct slot *slot, struct error *err)
{
    switch (orders_stage_state(primary, slot)) {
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

static uint32_t announce(struct control *control, enum phase phase)
{
    uint32_t order = ((control->order >> 8) + 1) << 8 | phase;

    control->trial.cpu = sched_getcpu();
    cpu_pin_follow(control, phase);
    control->order = order;
    for (uint32_t i = 1; i < control->slot_count; i++)
        futex_bump(&control->slots[i].bell);
    return order;
}

/*
 * A stage that has ended is not waited for: that disturbs the trial. The exception is the logger,
 * which takes no part in a trial, but whose successor must flush it.
 */
static bool is_excused(const struct primary *primary, const struct slot *slot, enum phase phase)
{
    if (slot->state != STATE_GONE)
        return false;
    if (slot->kind == STAGE_LOGGER && phase != PHASE_FLUSH)
        return true;
    return tenancy_is_vacant(slot) &&
           (slot->kind != STAGE_LOGGER || !primary->trial_open || stage_signalled());
}

static bool is_replaceable(const struct primary *primary, const struct slot *slot)
{
    return slot->lives && slot->state != STATE_FAILED && slot->pid != primary->control->primary_pid;
}

static bool is_overdue(uint64_t deadline_ns, uint64_t after_signal_ns)
{
    static uint64_t signalled_ns;
    uint64_t now_ns = monotonic_ns();

    if (!signalled_ns && stage_signalled())
        signalled_ns = now_ns;
    return now_ns > deadline_ns || (signalled_ns && now_ns > signalled_ns + after_signal_ns);
}

static int await(struct primary *primary, struct slot *slot, uint32_t order, uint64_t deadline_ns,
                 struct error *err)
{
    for (uint32_t seen; (seen = slot->acknowledged) != order;) {
        tenancy_tend(primary);
        if (is_excused(primary, slot, order_phase(order)))
            break;

        int rc = is_replaceable(primary, slot) ? 0 : orders_check_stage(primary, slot, err);

        if (rc)
            return rc;
        if (primary->model)
            model_take_commands(primary->model);
        if (is_overdue(deadline_ns, SIGNALLED_ORDERS_NS))
            return error_set(err, -ETIMEDOUT, "stage %s does not answer", slot->name);
        futex_wait(&slot->acknowledged, seen, RECHECK_NS);
    }
    return 0;
}

/* Waits for every stage even when one has failed, and reports the first failure. */
static int give(struct primary *primary, enum phase phase, uint64_t timeout_s, struct error *err)
{
    struct control *control = primary->control;
    uint32_t order = announce(control, phase);
    uint64_t deadline_ns = monotonic_ns() + timeout_s * NS_PER_S;
    struct error later;
    int first = 0;

    for (uint32_t i = 1; i < control->slot_count; i++) {
        int rc = await(primary, &control->slots[i], order, deadline_ns, first ? &later : err);

        first = first ? first : rc;
    }
    if (!first && primary->model)
        model_take_commands(primary->model);
    return first;
}

int orders_give(struct primary *primary, enum phase phase, struct error *err)
{
    return give(primary, phase, ORDER_TIMEOUT_S, err);
}

void orders_abandon(struct primary *primary)
{
    struct control *control = primary->control;
    enum phase phase = order_phase(control->order);
    struct error ignored;

    control->lease_ns = 0;
    primary->trial_open = false;
    if (phase != PHASE_IDLE && phase < PHASE_FLUSH) {
        give(primary, PHASE_DRAIN, PARTING_TIMEOUT_S, &ignored);
        give(primary, PHASE_FLUSH, PARTING_TIMEOUT_S, &ignored);
    }
}

void orders_quit(struct primary *primary)
{
    struct control *control = primary->control;
    struct error ignored;

    control->open = false;
    roster_write(&primary->runtime, NULL, &ignored);
    orders_abandon(primary);
    announce(control, PHASE_QUIT);

    uint64_t deadline_ns = monotonic_ns() + PARTING_TIMEOUT_S * NS_PER_S;

    for (uint32_t i = 1; i < control->slot_count; i++)
        while (orders_stage_state(primary, &control->slots[i]) == STATE_READY &&
               !is_overdue(deadline_ns, SIGNALLED_PARTING_NS))
            usleep(RECHECK_NS / NS_PER_US);
}
