/* A stage's signals, heartbeat and stalls, and what it costs; stage.h has the interface. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/shm/stage.h"

static atomic_bool signalled;

static void on_signal(int number)
{
    (void)number;
    signalled = true;
}

void stage_catch_signals(void)
{
    struct sigaction action = { .sa_handler = on_signal };

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

bool stage_signalled(void)
{
    return signalled;
}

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

/* The time since the last heartbeat, less any nap that the stage asked for, is a stall. */
static void note_stall(struct stage *stage, uint64_t wall_ns)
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

bool vitals_renew_heartbeat(struct stage *stage, uint64_t wall_ns)
{
    note_stall(stage, wall_ns);
    atomic_store_explicit(&stage->slot->heartbeat_ns, wall_ns, memory_order_relaxed);
    if (wall_ns < stage->checked_ns + STAGE_CHECK_NS)
        return true;
    if (!runtime_is_locked(stage->runtime, "primary"))
        return false;
    stage->checked_ns = wall_ns;
    return true;
}

bool stage_keep_waiting(struct stage *stage)
{
    usleep(STAGE_NAP_MIN_NS / NS_PER_US);
    return vitals_renew_heartbeat(stage, monotonic_ns()) && !signalled &&
           order_phase(stage->control->order) != PHASE_QUIT;
}
