#include "primary/orchestrator/agent/children.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/util/paths.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/signals.h"

#define QUIT_NS (15 * NS_PER_S) /* the logger may have full rings and a slow disk */
#define ORPHAN_NS (2 * NS_PER_S)
#define HURRIED_NS (200 * NS_PER_MS) /* between STOP_QUIT and STOP_TERM */
#define TICK_NS (10 * NS_PER_MS)

/* argv[0] is filled in. The child's standard output goes to its log unless out_fd takes it. */
static int spawn(struct child *child, const char **argv, int in_fd, int out_fd, bool detached,
                 struct error *err)
{
    g_autofree char *program =
        g_strdup_printf("anytest-%.*s", (int)strcspn(child->name, G_CSET_DIGITS), child->name);
    char path[PATH_MAX];
    struct process_spec spec = {
        .argv = argv,
        .fds = { in_fd, out_fd < 0 ? child->log_fd : out_fd, child->log_fd },
        .own_session = detached,
        .dies_with_us = !detached,
    };
    int rc = paths_program(program, path, err);

    argv[0] = path;
    if (!rc)
        rc = process_spawn(&spec, &child->process, err);
    argv[0] = NULL;
    return rc;
}

/* NULL if its log cannot be opened. */
static struct child *add_child(struct pipeline *pipeline, const struct pipeline_spec *spec,
                               const char *name, struct error *err)
{
    struct child *child = &pipeline->children[pipeline->child_count];

    *child = (struct child){ .log_fd = log_open(spec->folder, spec->host->name, name, err) };
    g_strlcpy(child->name, name, sizeof(child->name));
    pipeline->child_count += child->log_fd >= 0;
    return child->log_fd < 0 ? NULL : child;
}

int children_spawn_primary(struct pipeline *pipeline, const struct pipeline_spec *spec,
                           struct error *err)
{
    const struct request *start = spec->start;
    g_autofree char *streams = g_build_filename(spec->folder, "streams", NULL);
    g_autofree char *suffix = g_strdup_printf(".%u", start->generation + 1);
    const char *argv[] = { NULL,
                           "--name",
                           start->name,
                           "--testbed",
                           "-",
                           "--host",
                           spec->host->name,
                           "--streams",
                           streams,
                           start->generation ? "--suffix" : NULL,
                           suffix,
                           NULL };
    struct child *child = add_child(pipeline, spec, pipeline->solo ? "solo" : "primary", err);
    size_t length = strlen(start->testbed);
    int output[2] = { -1, -1 }, rc;

    if (!child)
        return -EIO;
    int input = memfd_create("anytest-input", MFD_CLOEXEC); /* unlike a pipe, it holds any amount */

    if (input < 0 || pwrite(input, start->testbed, length, 0) != (ssize_t)length ||
        pipe2(output, O_CLOEXEC | O_NONBLOCK))
        rc = error_set(err, -EIO, "cannot start anytest-%s: %s", child->name, strerror(errno));
    else
        rc = spawn(child, argv, input, output[1], false, err);
    pipeline->output_fd = output[0];
    close_fd(&output[1]);
    close_fd(&input);
    return rc;
}

int children_spawn(const struct runtime *runtime, struct child *child, bool detached,
                   struct error *err)
{
    const char *lane = strpbrk(child->name, G_CSET_DIGITS);
    const char *argv[] = { NULL, "--name", runtime->name, lane ? "--lane" : NULL, lane, NULL };

    child->served = child->hung = false;
    return spawn(child, argv, -1, -1, detached, err);
}

int children_spawn_stages(struct pipeline *pipeline, const struct pipeline_spec *spec,
                          struct error *err)
{
    struct roster roster;
    int rc = 0;

    if (!roster_read(&pipeline->runtime, &roster))
        return error_set(err, -EIO, "the primary left no list of its stages in %s",
                         pipeline->runtime.dir);
    for (size_t i = 1; !rc && i < roster.count; i++) {
        struct child *child = add_child(pipeline, spec, roster.stages[i].name, err);

        rc = child ? children_spawn(&pipeline->runtime, child, false, err) : -EIO;
    }
    return rc;
}

static bool have_ended(struct pipeline *pipeline, size_t count)
{
    while (count && process_ended(&pipeline->children[count - 1].process))
        count--;
    return !count;
}

/* Waits for the first `count` to end. False if a request to stop leaves no more time for that. */
static bool await_ended(struct pipeline *pipeline, size_t count, uint64_t timeout_ns)
{
    uint64_t deadline_ns = awake_ns() + timeout_ns;
    int signals = signals_count();

    for (; !have_ended(pipeline, count) && awake_ns() < deadline_ns; sleep_ns(TICK_NS)) {
        if (signals_count() != signals || (timeout_ns > HURRIED_NS && signals_overdue(STOP_QUIT)))
            return false;
        for (size_t i = 0; i < pipeline->child_count; i++)
            frozen_thaw(pipeline->children[i].process.pid);
    }
    return true;
}

void children_describe_end(const struct child *child, bool solo, struct error *err)
{
    struct error tail = log_tail(child->log_fd, 1);
    const char *words = child->process.signal ? "" : "something else told it to stop";

    if (child->process.status)
        words = tail.text;
    error_format(err, "%s%s %s%s%s%s", solo ? "anytest-" : "the stage ", child->name,
                 child->hung ? "hung, and " : "", process_fate(&child->process), *words ? ": " : "",
                 words);
}

int children_blame(struct pipeline *pipeline, uint64_t patience_ns, struct error *err)
{
    if (!pipeline->child_count || !process_wait(&pipeline->children[0].process, patience_ns))
        return 0;
    children_describe_end(&pipeline->children[0], pipeline->solo, err);
    return -ECHILD;
}

void children_end(struct pipeline *pipeline)
{
    if (!pipeline->child_count)
        return;
    bool unhurried = await_ended(pipeline, 1, QUIT_NS);

    for (size_t i = 0; i < pipeline->child_count; i++)
        process_signal(&pipeline->children[i].process, SIGTERM);
    await_ended(pipeline, pipeline->child_count, unhurried ? ORPHAN_NS : HURRIED_NS);
    while (pipeline->child_count) {
        struct child *child = &pipeline->children[--pipeline->child_count];

        process_finish(&child->process);
        close_fd(&child->log_fd);
    }
}
