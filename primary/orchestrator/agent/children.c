#include "primary/orchestrator/agent/children.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/util/member.h"
#include "common/util/paths.h"
#include "common/util/roster.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/signals.h"

#define QUIT_NS (15 * NS_PER_S) /* the logger may have full rings and a slow disk */
#define ORPHAN_NS (2 * NS_PER_S)
#define HURRIED_NS (200 * NS_PER_MS) /* between STOP_QUIT and STOP_TERM */
#define TICK_NS (10 * NS_PER_MS)

/* argv[0] is a program's name. Its standard output goes to its log unless out_fd takes it. */
static int spawn(struct child *child, const char **argv, int in_fd, int out_fd, bool detached,
                 struct error *err)
{
    char path[PATH_MAX];
    struct process_spec process = {
        .argv = argv,
        .fds = { in_fd, out_fd < 0 ? child->log_fd : out_fd, child->log_fd },
        .own_session = detached,
        .dies_with_us = !detached,
    };
    const char *program = argv[0];
    int rc = paths_program(program, path, err);

    if (rc)
        return rc;
    argv[0] = path;
    rc = process_spawn(&process, &child->process, err);
    argv[0] = program;
    return rc;
}

static int add_child(struct pipeline *pipeline, const struct pipeline_spec *spec, const char *name,
                     struct child **child, struct error *err)
{
    int log_fd = log_open(spec->folder, spec->host->name, name, err);

    if (log_fd < 0)
        return log_fd;
    *child = &pipeline->children[pipeline->child_count++];
    **child = (struct child){ .log_fd = log_fd };
    snprintf((*child)->name, sizeof((*child)->name), "%s", name);
    return 0;
}

/* A descriptor from which `text` can be read. Unlike a pipe it holds any amount. */
static int open_text(const char *text, struct error *err)
{
    size_t length = strlen(text);
    int fd = memfd_create("anytest-input", MFD_CLOEXEC);

    if (fd >= 0 && pwrite(fd, text, length, 0) == (ssize_t)length)
        return fd;
    error_format(err, "cannot prepare a stage's input: %s", strerror(errno));
    close_fd(&fd);
    return -EIO;
}

int children_spawn_primary(struct pipeline *pipeline, const struct pipeline_spec *spec,
                           struct error *err)
{
    const char *program = pipeline->solo ? "anytest-solo" : "anytest-primary";
    char streams[PATH_MAX], suffix[16] = "";
    const char *argv[] = { program,
                           "--name",
                           spec->name,
                           "--testbed",
                           "-",
                           "--host",
                           spec->host->name,
                           "--streams",
                           streams,
                           spec->generation ? "--suffix" : NULL,
                           suffix,
                           NULL };
    int output[2];
    int rc = path_format(streams, err, "%s/streams", spec->folder);
    struct child *child = NULL;

    if (spec->generation)
        snprintf(suffix, sizeof(suffix), ".%u", spec->generation + 1);
    if (!rc)
        rc = add_child(pipeline, spec, program + strlen("anytest-"), &child, err);
    if (rc)
        return rc;

    int in_fd = open_text(spec->testbed_text, err);

    if (in_fd < 0)
        return in_fd;
    if (pipe2(output, O_CLOEXEC | O_NONBLOCK)) {
        rc = error_set(err, -EMFILE, "cannot start %s: %s", program, strerror(errno));
    } else {
        pipeline->output_fd = output[0];
        rc = spawn(child, argv, in_fd, output[1], false, err);
        close(output[1]);
    }
    close(in_fd);
    return rc;
}

int children_spawn(const struct runtime *runtime, struct child *child, bool detached,
                   struct error *err)
{
    size_t letters = strcspn(child->name, "0123456789");
    const char *lane = child->name + letters;
    char program[32];
    const char *argv[] = { program, "--name", runtime->name, *lane ? "--lane" : NULL, lane, NULL };
    int in_fd = open_text("", err);

    if (in_fd < 0)
        return in_fd;
    snprintf(program, sizeof(program), "anytest-%.*s", (int)letters, child->name);
    child->served = child->hung = false;
    int rc = spawn(child, argv, in_fd, -1, detached, err);

    close(in_fd);
    return rc;
}

int children_spawn_stages(struct pipeline *pipeline, const struct pipeline_spec *spec,
                          struct error *err)
{
    json_t *stages = roster_read(&pipeline->runtime);
    int rc = stages ? 0
                    : error_set(err, -EIO, "the primary left no list of its stages in %s",
                                pipeline->runtime.dir);

    for (size_t i = 1; !rc && i < min_u64(json_array_size(stages), PIPELINE_CHILDREN_MAX); i++) {
        struct child *child = NULL;

        rc = add_child(pipeline, spec, member_text(json_array_get(stages, i), "name"), &child, err);
        if (!rc)
            rc = children_spawn(&pipeline->runtime, child, false, err);
    }
    json_decref(stages);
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
    char fate[PROCESS_FATE_MAX], tail[768];
    const char *words = child->process.signal ? "" : "something else told it to stop";

    if (child->process.status)
        words = log_tail(child->log_fd, 1, tail, sizeof(tail));
    error_format(err, "%s%s %s%s%s%s", solo ? "anytest-" : "the stage ", child->name,
                 child->hung ? "hung, and " : "", process_fate(&child->process, fate),
                 *words ? ": " : "", words);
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
