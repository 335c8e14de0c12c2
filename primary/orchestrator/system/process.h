/* Child processes, started from argument vectors and never through a shell. */
#pragma once

#include <sys/types.h>

#include "common/util/base.h"
#include "common/util/error.h"
#include "primary/orchestrator/system/frozen.h"

struct process {
    pid_t pid;   /* 0: none. It stays ours, even once it has ended, until process_finish(). */
    bool leader; /* of its own session and process group */
    bool ended;
    int status, signal; /* once it has ended: one of them */
    struct frozen_watch watch;
};

struct process_spec {
    const char *const *argv; /* argv[0] is a path */
    int fds[3];              /* its standard input (-1: none), output and error (-1: ours) */
    bool own_session;        /* out of reach of the terminal and of signals to our group */
    bool cleans_up;          /* what it forks is spared: srun's child gives the allocation back */
    bool dies_with_us;
    bool ignores_sigpipe;
};

int process_spawn(const struct process_spec *spec, struct process *process, struct error *err);

/* Also true of no process at all. */
bool process_ended(struct process *process);

/* Whether it ended in time. After a request to stop, no wait goes beyond STOP_QUIT. */
bool process_wait(struct process *process, uint64_t timeout_ns);

/* The same, up to that time of monotonic_ns(), so that several processes can share one limit. */
static inline void process_wait_until(struct process *process, uint64_t deadline_ns)
{
    process_wait(process, deadline_ns - min_u64(deadline_ns, monotonic_ns()));
}

/* A frozen process is thawed, so that it can obey. */
void process_signal(struct process *process, int signal);

/* Kills what is left of it, with its group if it leads one, and reaps that. */
void process_finish(struct process *process);

/* "exited with status 3" or "was killed by SIGKILL", in the arena. */
const char *process_fate(const struct process *process);

/* Raises our limit on open files as far as we may. */
void allow_all_descriptors(void);

/* Closes the descriptor unless it is -1, which it becomes. */
void close_fd(int *fd);

/* A signal ends the sleep early. */
void sleep_ns(uint64_t ns);
