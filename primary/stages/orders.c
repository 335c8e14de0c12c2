/* Gives the stages an order, and waits until each has carried it out. */
#include <errno.h>
#include <sched.h>

#include "common/shm/cpu_pin.h"
#include "common/shm/futex.h"
#include "primary/stages/stages.h"

#define ORDER_TIMEOUT_S 120 /* tens of thousands of real QPs take a while */
#define EXIT_TIMEOUT_S 5
/* After a signal, in all: for the stages to carry out what is left to order, and to be gone. */
#define SIGNALLED_ORDERS_NS NS_PER_S
#define SIGNALLED_EXIT_NS (2 * NS_PER_S)
#define RECHECK_NS NS_PER_MS

static uint32_t announce(struct control *control, enum phase phase)
{
    uint32_t order = ((control->order >> 8) + 1) << 8 | phase;

    control->trial.cpu = sched_getcpu();
    cpu_pin_for_phase(control, phase);
    control->order = order;
    for (uint32_t i = 1; i < control->slot_count; i++)
        futex_bump(&control->slots[i].bell);
    return order;
}

/*
 * A stage that has ended is not waited for: that disturbs the trial. The exception is the logger,
 * which takes no part in a trial, but whose successor must flush it.
 */
static bool need_not_wait(const struct stages *stages, const struct slot *slot, enum phase phase)
{
    if (slot->state != STATE_GONE)
        return false;
    if (slot->kind == STAGE_LOGGER && phase != PHASE_FLUSH)
        return true;
    return slot->mended == slot->lives &&
           (slot->kind != STAGE_LOGGER || !stages->trial_open || stage_signalled());
}

static bool is_replaceable(const struct stages *stages, const struct slot *slot)
{
    return slot->lives && slot->state != STATE_FAILED && slot->pid != stages->control->primary_pid;
}

static bool is_overdue(uint64_t deadline_ns, uint64_t after_signal_ns)
{
    static uint64_t signalled_ns;
    uint64_t now_ns = monotonic_ns();

    if (!signalled_ns && stage_signalled())
        signalled_ns = now_ns;
    return now_ns > deadline_ns || (signalled_ns && now_ns > signalled_ns + after_signal_ns);
}

static int await(struct stages *stages, struct slot *slot, uint32_t order, uint64_t deadline_ns,
                 struct error *err)
{
    for (uint32_t seen; (seen = slot->acknowledged) != order;) {
        stages_check_health(stages);
        if (need_not_wait(stages, slot, order_phase(order)))
            break;

        int rc = is_replaceable(stages, slot) ? 0 : stages_require(stages, slot, err);

        if (rc)
            return rc;
        if (stages->model)
            model_take_commands(stages->model);
        if (is_overdue(deadline_ns, SIGNALLED_ORDERS_NS))
            return error_set(err, -ETIMEDOUT, "stage %s does not answer", slot->name);
        futex_wait(&slot->acknowledged, seen, RECHECK_NS);
    }
    return 0;
}

/* Waits for every stage even when one has failed, and reports the first failure. */
static int give_within(struct stages *stages, enum phase phase, uint64_t timeout_s,
                       struct error *err)
{
    struct control *control = stages->control;
    uint32_t order = announce(control, phase);
    uint64_t deadline_ns = monotonic_ns() + timeout_s * NS_PER_S;
    struct error later;
    int first = 0;

    for (uint32_t i = 1; i < control->slot_count; i++) {
        int rc = await(stages, &control->slots[i], order, deadline_ns, first ? &later : err);

        first = first ? first : rc;
    }
    if (!first && stages->model)
        model_take_commands(stages->model);
    return first;
}

int orders_give(struct stages *stages, enum phase phase, struct error *err)
{
    return give_within(stages, phase, ORDER_TIMEOUT_S, err);
}

void orders_abandon(struct stages *stages)
{
    struct control *control = stages->control;
    enum phase phase = order_phase(control->order);
    struct error ignored;

    control->lease_ns = 0;
    stages->trial_open = false;
    if (phase != PHASE_IDLE && phase < PHASE_FLUSH) {
        give_within(stages, PHASE_DRAIN, EXIT_TIMEOUT_S, &ignored);
        give_within(stages, PHASE_FLUSH, EXIT_TIMEOUT_S, &ignored);
    }
}

void orders_quit(struct stages *stages)
{
    struct control *control = stages->control;
    struct error ignored;

    control->open = false;
    roster_write(stages->runtime, NULL, &ignored);
    orders_abandon(stages);
    announce(control, PHASE_QUIT);

    uint64_t deadline_ns = monotonic_ns() + EXIT_TIMEOUT_S * NS_PER_S;

    for (uint32_t i = 1; i < control->slot_count; i++)
        while (stages_state(stages, &control->slots[i]) == STATE_READY &&
               !is_overdue(deadline_ns, SIGNALLED_EXIT_NS))
            usleep(RECHECK_NS / NS_PER_US);
}
