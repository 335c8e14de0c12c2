/*
 * Processes that have been stopped, as by SIGSTOP or a debugger. One that runs, waits for the CPU,
 * a disk or a reader, or is stopped only now and then, is slow and never counts as frozen.
 */
#pragma once

#include <sys/types.h>

#include "common/util/base.h"
#include "common/util/error.h"

/* All zero at first. */
struct frozen_watch {
    pid_t pid;       /* the one that was stopped at the last look, or 0 */
    uint64_t cpu_ns; /* that it had used by then */
    uint64_t since_ns, looked_ns;
};

/*
 * A clock for time limits, which stands nearly still while we do not run, as between Ctrl-Z and fg.
 * Whoever waits by it must read it several times a second.
 */
uint64_t awake_ns(void);

/* How long a process may stay stopped, for every watch: tester.hang_timeout. */
void frozen_set_limit(uint64_t limit_ns);

/* Fails once the process, which is called `name`, has stayed stopped that long. Call it often. */
int frozen_check(struct frozen_watch *watch, pid_t pid, const char *name, struct error *err);

/* The same for the process and all its descendants. */
int frozen_check_family(struct frozen_watch *watch, pid_t pid, const char *name, struct error *err);

/* Lets the process and its descendants run again, so that they can save their work and leave. */
void frozen_thaw(pid_t pid);
