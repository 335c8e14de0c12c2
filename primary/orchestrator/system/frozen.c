#include "primary/orchestrator/system/frozen.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/config/units.h"

#define LOOK_NS (200 * NS_PER_MS)
#define AWAKE_STEP_MAX_NS (250 * NS_PER_MS)
#define FAMILY_MAX 256
#define PROGRAM_MAX 16

static uint64_t frozen_limit_ns = 10 * NS_PER_S; /* until a testbed has been read */

uint64_t awake_ns(void)
{
    static uint64_t read_ns, total_ns;
    uint64_t now_ns = monotonic_ns();

    total_ns += min_u64(now_ns - read_ns, AWAKE_STEP_MAX_NS);
    read_ns = now_ns;
    return total_ns;
}

void frozen_set_limit(uint64_t limit_ns)
{
    frozen_limit_ns = limit_ns;
}

/* The first line of a file about the process's main thread; "" if it has gone. */
static char *read_proc(pid_t pid, const char *name, char *text, int size)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", (int)pid, (int)pid, name);
    FILE *file = fopen(path, "re");

    if (!file || !fgets(text, size, file))
        text[0] = '\0';
    if (file)
        fclose(file);
    return text;
}

/* Lists `root` first, and returns how many there are. */
static size_t list_family(pid_t root, pid_t family[FAMILY_MAX])
{
    size_t count = root > 0;
    char text[4096];

    family[0] = root;
    for (size_t i = 0; i < count; i++) {
        char *rest = read_proc(family[i], "children", text, sizeof(text));

        for (pid_t child; count < FAMILY_MAX && (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
            family[count++] = child;
    }
    return count;
}

/* `stat` reads "PID (PROGRAM) STATE ...". */
static bool is_stopped(pid_t pid)
{
    char text[64];
    const char *end = strrchr(read_proc(pid, "stat", text, sizeof(text)), ')');

    return end && (!strncmp(end, ") T", 3) || !strncmp(end, ") t", 3));
}

static uint64_t cpu_ns_of(pid_t pid)
{
    clockid_t clock;

    return clock_getcpuclockid(pid, &clock) ? 0 : system_time_ns(clock);
}

static int look(struct frozen_watch *watch, const pid_t *pids, size_t count, const char *name,
                struct error *err)
{
    char program[PROGRAM_MAX];
    pid_t stopped = 0;

    for (size_t i = 0; i < count && !stopped; i++)
        if (is_stopped(pids[i]))
            stopped = pids[i];
    uint64_t cpu_ns = stopped ? cpu_ns_of(stopped) : 0;

    watch->looked_ns = awake_ns();
    if (!stopped || stopped != watch->pid || cpu_ns != watch->cpu_ns)
        *watch = (struct frozen_watch){ stopped, cpu_ns, watch->looked_ns, watch->looked_ns };
    if (watch->looked_ns - watch->since_ns < frozen_limit_ns)
        return 0;
    read_proc(stopped, "comm", program, sizeof(program));
    program[strcspn(program, "\n")] = '\0';
    return error_set(err, -ETIMEDOUT,
                     "%s is frozen: process %d has been stopped, by a signal or a debugger, for "
                     "%s (tester.hang_timeout)",
                     stopped == pids[0] ? name : program, (int)stopped,
                     UNITS_TEXT(UNITS_TIME, frozen_limit_ns));
}

int frozen_check(struct frozen_watch *watch, pid_t pid, const char *name, struct error *err)
{
    return awake_ns() - watch->looked_ns < LOOK_NS ? 0 : look(watch, &pid, 1, name, err);
}

int frozen_check_family(struct frozen_watch *watch, pid_t pid, const char *name, struct error *err)
{
    pid_t family[FAMILY_MAX];

    if (awake_ns() - watch->looked_ns < LOOK_NS)
        return 0;
    return look(watch, family, list_family(pid, family), name, err);
}

void frozen_thaw(pid_t pid)
{
    pid_t family[FAMILY_MAX];

    for (size_t i = list_family(pid, family); i--;)
        if (is_stopped(family[i]))
            kill(family[i], SIGCONT);
}
