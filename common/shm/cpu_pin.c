#include "common/shm/cpu_pin.h"

#include <sched.h>

void cpu_pin_follow(const struct control *control, enum phase phase)
{
    static _Thread_local cpu_set_t own; /* what to go back to; empty unless it has joined */
    size_t cpu = (size_t)control->trial.cpu;
    cpu_set_t allowed, one;

    if (CPU_COUNT(&own)) {
        sched_setaffinity(0, sizeof(own), &own);
        CPU_ZERO(&own);
    }
    if (phase != PHASE_RUN || !control->virtual_time || control->core_count ||
        sched_getaffinity(0, sizeof(allowed), &allowed) || !CPU_ISSET(cpu, &allowed))
        return;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (!sched_setaffinity(0, sizeof(one), &one))
        own = allowed;
}
