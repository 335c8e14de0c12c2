#include "common/shm/cpu_pin.h"

#include <errno.h>
#include <sched.h>

#include "common/shm/turn.h"

/* A thread that is woken then waits until its waker sleeps, which halves a round's switches. */
static void take_turns(bool wanted)
{
    static _Thread_local bool batched;

    if (wanted != batched && (!wanted || sched_getscheduler(0) == SCHED_OTHER) &&
        !sched_setscheduler(0, wanted ? SCHED_BATCH : SCHED_OTHER, &(struct sched_param){ 0 }))
        batched = wanted;
}

void cpu_pin_for_phase(const struct control *control, enum phase phase)
{
    static _Thread_local cpu_set_t own; /* what to go back to; empty unless it has joined */
    size_t cpu = (size_t)control->trial.cpu;
    cpu_set_t allowed, one;

    if (!control->virtual_time || control->core_count || turns_are_taken_here(control))
        return;
    take_turns(phase == PHASE_RUN);
    if (CPU_COUNT(&own)) {
        sched_setaffinity(0, sizeof(own), &own);
        CPU_ZERO(&own);
    }
    if (phase != PHASE_RUN || sched_getaffinity(0, sizeof(allowed), &allowed) ||
        !CPU_ISSET(cpu, &allowed))
        return;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (!sched_setaffinity(0, sizeof(one), &one))
        own = allowed;
}

/* The logger has its rings, and so can bear to share its core. */
static bool is_polled_on(const struct control *control, int32_t core)
{
    for (const struct slot *slot = control->slots; slot < control->slots + control->slot_count;
         slot++)
        if (slot->kind != STAGE_LOGGER && (slot->core == core || slot->send_core == core))
            return true;
    return false;
}

int cpu_pin(const struct control *control, int32_t core, struct error *err)
{
    cpu_set_t cores;

    if (!control->core_count)
        return 0;
    CPU_ZERO(&cores);
    for (uint32_t i = 0; i < control->core_count; i++)
        if (core < 0 ? !is_polled_on(control, (int32_t)control->cores[i])
                     : control->cores[i] == (uint32_t)core)
            CPU_SET(control->cores[i], &cores);
    if (sched_setaffinity(0, sizeof(cores), &cores))
        return error_set(err, -EINVAL, "cannot run on core %d; correct the host's `cores`",
                         core < 0 ? (int)control->cores[0] : core);
    return 0;
}
