/* What a stage costs the machine, and its stalls; stage.h has the interface. */
#include <sys/resource.h>

#include "common/shm/stage.h"

void vitals_sample(struct stage *stage)
{
    struct vitals *vitals = &stage->slot->vitals;
    bool shares_process = stage->slot->pid == stage->control->primary_pid;
    uint64_t cpu_ns =
        system_time_ns(shares_process ? CLOCK_THREAD_CPUTIME_ID : CLOCK_PROCESS_CPUTIME_ID);
    struct rusage usage;

    vitals->cpu_ns += cpu_ns - stage->sampled_cpu_ns;
    stage->sampled_cpu_ns = cpu_ns;
    stage->sampled_ns = monotonic_ns();
    if (!getrusage(RUSAGE_SELF, &usage))
        vitals->peak_rss_bytes = (uint64_t)usage.ru_maxrss * 1024;
}

void vitals_note_turn(struct stage *stage, uint64_t wall_ns)
{
    const struct control *control = stage->control;
    struct slot *slot = stage->slot;
    uint64_t due_ns = slot->heartbeat_ns + stage->napped_ns;

    atomic_store_explicit(&stage->napped_ns, 0, memory_order_relaxed);
    if (stage->phase != PHASE_RUN && stage->phase != PHASE_ARM)
        return;
    if (wall_ns <= due_ns + slot->vitals.longest_stall_ns ||
        order_phase(control->order) == PHASE_ARM)
        return;
    if (!control->virtual_time) { /* only what falls within the trial can harm it */
        due_ns = max_u64(due_ns, control->origin_ns + control->trial.start_ns);
        wall_ns =
            min_u64(wall_ns, control->origin_ns + control->trial.stop_ns + control->plan.linger_ns);
    }
    if (wall_ns > due_ns + slot->vitals.longest_stall_ns)
        slot->vitals.longest_stall_ns = wall_ns - due_ns;
}
