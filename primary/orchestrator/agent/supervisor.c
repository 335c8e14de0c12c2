#include "primary/orchestrator/agent/supervisor.h"

#include <errno.h>
#include <signal.h>

#include "common/config/units.h"
#include "primary/orchestrator/agent/children.h"

#define TEND_NS (10 * NS_PER_MS)
/* Beyond tester.hang_timeout: it must load its libraries. */
#define ATTACH_EXTRA_NS (5 * NS_PER_S)
#define SETTLE_NS (100 * NS_PER_MS)

/* A stage that exits with a message has met something that a restart would meet again. */
static int handle_end(struct pipeline *pipeline, struct child *child, bool held, struct error *err)
{
    bool asked = held || (child->served && !child->process.signal);
    struct error end;

    children_describe_end(child, false, &end);
    if (child->process.status) {
        *err = end;
        children_blame(pipeline, SETTLE_NS, err);
        return -ECHILD;
    }
    process_finish(&child->process);
    child->since_ns = awake_ns();
    if (asked) {
        error_format(&end, "the stage %s was stopped", child->name);
    } else if (child->restarts++ < pipeline->tester.restarts) {
        error_format(&end, "%s; restarting it", end.text);
    } else {
        error_format(&child->given_up,
                     "%s, and has had the %u restarts that tester.restarts allows", end.text,
                     pipeline->tester.restarts);
        /* The trial that it disturbed can be drained and marked, but only with a logger. */
        return strcmp(child->name, "logger") ? 0 : supervisor_check_spent(pipeline, err);
    }
    json_array_append_new(pipeline->notices, json_clean_string(end.text));
    return 0;
}

static int check_running(struct pipeline *pipeline, struct child *child,
                         const struct roster_entry *entry, bool held, struct error *err)
{
    uint64_t limit_ns = pipeline->tester.hang_timeout_ns + ATTACH_EXTRA_NS;

    child->served |= roster_in_service(entry);
    if (held)
        process_signal(&child->process, SIGTERM);
    if (entry->state == ROSTER_HUNG) {
        child->hung = true;
        process_signal(&child->process, SIGKILL);
    }
    /* The primary hears no heartbeat from one that has yet to attach. */
    if (!child->served && frozen_check(&child->process.watch, child->process.pid, child->name, err))
        return error_set(err, -ETIMEDOUT, "the stage %s", err->text);
    if (child->served || !child->since_ns || awake_ns() - child->since_ns < limit_ns)
        return 0;
    process_signal(&child->process, SIGKILL);
    return error_set(
        err, -ETIMEDOUT,
        "the stage %s was restarted but not ready after %s; a stage that dies while it "
        "attaches can leave one of DPDK's locks held, so start the run again",
        child->name, UNITS_TEXT(UNITS_TIME, limit_ns));
}

/* A stage that is not ours to restart may be away for tester.stop_timeout. */
static int wait_for_user(const struct pipeline *pipeline, const struct roster_entry *entry,
                         uint64_t since_ns, struct error *err)
{
    const char *name = entry->name;

    if (awake_ns() <= since_ns + SETTLE_NS + pipeline->tester.stop_timeout_ns)
        return 0;
    return error_set(err, -ETIMEDOUT,
                     "the stage %s is %s, and was not started again within the %s of "
                     "tester.stop_timeout; `anytest stage restart %s --name %s` does that",
                     name, roster_state_name(entry->state),
                     UNITS_TEXT(UNITS_TIME, pipeline->tester.stop_timeout_ns), name,
                     pipeline->runtime.name);
}

static int check_child(struct pipeline *pipeline, struct child *child,
                       const struct roster_entry *entry, struct error *err)
{
    const struct runtime *runtime = &pipeline->runtime;
    bool held = roster_is_held(runtime, child->name);

    if (child->process.pid)
        return process_ended(&child->process) ? handle_end(pipeline, child, held, err)
                                              : check_running(pipeline, child, entry, held, err);
    /* Either the primary has yet to notice its end, or the user has put another in its place. */
    if (entry->state == ROSTER_READY)
        child->since_ns = awake_ns();
    if (held || roster_in_service(entry) || runtime_is_locked(runtime, child->name))
        return wait_for_user(pipeline, entry, child->since_ns, err);
    if (child->given_up.text[0])
        return 0;
    child->since_ns = awake_ns();
    return children_spawn(runtime, child, false, err);
}

/* Threads of anytest-solo, or processes that the user started. */
static int check_unowned_stages(struct pipeline *pipeline, const struct roster *roster,
                                struct error *err)
{
    for (const struct roster_entry *entry = roster->stages; entry < roster->stages + roster->count;
         entry++) {
        if (pipeline->solo && entry->state == ROSTER_HUNG)
            return error_set(err, -ETIMEDOUT,
                             "the stage %s hung, and anytest-solo cannot restart a thread",
                             entry->name);
        if (!pipeline->solo && entry->state != ROSTER_READY)
            return wait_for_user(pipeline, entry, pipeline->all_ready_ns, err);
    }
    pipeline->all_ready_ns = awake_ns();
    return 0;
}

int supervisor_check(struct pipeline *pipeline, struct error *err)
{
    int rc = children_blame(pipeline, 0, err);
    struct roster roster;

    if (rc || pipeline->control.in_fd < 0 || awake_ns() - pipeline->supervised_ns < TEND_NS)
        return rc;
    pipeline->supervised_ns = awake_ns();
    roster_read(&pipeline->runtime, &roster);
    if (pipeline->child_count < 2)
        rc = check_unowned_stages(pipeline, &roster, err);
    /* The children were made in the roster's order. */
    for (size_t i = 1; !rc && i < min_u64(pipeline->child_count, roster.count); i++)
        rc = check_child(pipeline, &pipeline->children[i], &roster.stages[i], err);
    return rc;
}

int supervisor_check_spent(const struct pipeline *pipeline, struct error *err)
{
    for (size_t i = 1; i < pipeline->child_count; i++)
        if (pipeline->children[i].given_up.text[0])
            return error_set(err, -ECHILD, "%s", pipeline->children[i].given_up.text);
    return 0;
}
