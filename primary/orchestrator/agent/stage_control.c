#include "primary/orchestrator/agent/stage_control.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "primary/orchestrator/agent/children.h"
#include "primary/orchestrator/system/files.h"

#define TICK_NS (5 * NS_PER_MS)
#define GRACE_NS (10 * NS_PER_S) /* a logger may have full rings to write */
#define STOP_S 30
#define START_S 60

/* The stage's entry in the roster, with pid 0 unless it is in service. */
static struct roster_entry look_for(const struct runtime *runtime, const char *stage)
{
    struct roster roster;

    roster_read(runtime, &roster);
    const struct roster_entry *entry = roster_find(&roster, stage);

    return roster_in_service(entry) ? *entry : (struct roster_entry){ 0 };
}

/* The roster may be out of date, or be that of a container, where numbers mean other processes. */
static bool belongs_to(const struct runtime *runtime, pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", (int)pid), *words = NULL;
    gsize length = 0;

    g_file_get_contents(path, &words, &length, NULL);
    for (const char *word = words; length && word < words + length; word += strlen(word) + 1)
        if (!strcmp(strchr(word, '=') ? strchr(word, '=') + 1 : word, runtime->name))
            return true;
    return false;
}

int stage_control_stop(const struct runtime *runtime, const char *stage, struct error *err)
{
    uint64_t begun_ns = monotonic_ns();
    int rc =
        runtime_is_locked(runtime, ROSTER_SUPERVISOR) ? roster_hold(runtime, stage, true, err) : 0;

    while (!rc) {
        struct roster_entry seen = look_for(runtime, stage);
        uint64_t waited_ns = monotonic_ns() - begun_ns;
        bool lives = runtime_is_locked(runtime, stage);

        if (!lives && !seen.pid)
            break;
        if (waited_ns > STOP_S * NS_PER_S)
            return error_set(err, -ETIMEDOUT, "%s after %d s",
                             lives ? "the stage has not stopped"
                                   : "the primary has not noticed the stage's end",
                             STOP_S);
        if (lives && seen.pid && belongs_to(runtime, seen.pid)) {
            kill(seen.pid, seen.state == ROSTER_HUNG || waited_ns > GRACE_NS ? SIGKILL : SIGTERM);
            frozen_thaw(seen.pid);
        }
        sleep_ns(TICK_NS);
    }
    return rc;
}

static int launch(const struct runtime *runtime, struct child *child, struct error *err)
{
    g_autofree char *path = g_strdup_printf("%s/%s.log", runtime->dir, child->name);

    child->log_fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (child->log_fd < 0)
        return cannot_write(path, err);
    return children_spawn(runtime, child, true, err);
}

/* Starts it unless a supervisor will, once the primary has cleared up after the last. */
static int await_start(const struct runtime *runtime, struct child *child, struct error *err)
{
    uint64_t deadline_ns = monotonic_ns() + START_S * NS_PER_S;
    int rc = 0;

    for (; !rc; sleep_ns(TICK_NS)) {
        struct roster_entry seen = look_for(runtime, child->name);
        bool lives = runtime_is_locked(runtime, child->name);

        if (seen.state == ROSTER_HUNG && lives)
            return error_set(err, -EBUSY, "the stage %s hangs; restart it", child->name);
        if (seen.pid && lives)
            return 0;
        if (!runtime_is_locked(runtime, "primary"))
            return error_set(err, -ESRCH, "pipeline %s has ended", runtime->name);
        if (child->process.pid && process_ended(&child->process)) {
            children_describe_end(child, false, err);
            return -ECHILD;
        }
        if (monotonic_ns() > deadline_ns)
            return error_set(err, -ETIMEDOUT, "the stage %s was not ready after %d s", child->name,
                             START_S);
        if (!child->process.pid && !lives && !seen.pid &&
            !runtime_is_locked(runtime, ROSTER_SUPERVISOR))
            rc = launch(runtime, child, err);
    }
    return rc;
}

int stage_control_start(const struct runtime *runtime, const char *stage, struct error *err)
{
    struct child child = { .log_fd = -1 };
    int rc = roster_hold(runtime, stage, false, err);

    snprintf(child.name, sizeof(child.name), "%s", stage);
    if (!rc)
        rc = await_start(runtime, &child, err);
    if (rc)
        process_finish(&child.process);
    close_fd(&child.log_fd);
    return rc;
}
