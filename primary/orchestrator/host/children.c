#include "primary/orchestrator/host/children.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/util/paths.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/signals.h"

#define QUIT_NS (15 * NS_PER_S) /* the logger may have full rings and a slow disk */
#define ORPHAN_NS (2 * NS_PER_S)
#define DYING_NS NS_PER_S           /* from a closed socket to a process that can be reaped */
#define SETTLE_NS (100 * NS_PER_MS) /* one death brings on others, which may be seen first */
#define TICK_NS (10 * NS_PER_MS)

/* argv[0] is a program's name. Its standard output goes to its log unless out_fd takes it. */
static int spawn(struct pipeline *pipeline, const struct pipeline_spec *spec, const char *name,
                 const char **argv, int in_fd, int out_fd, struct error *err)
{
    char path[PATH_MAX];
    int rc = paths_program(argv[0], path, err);

    if (rc)
        return rc;
    int log_fd = log_open(spec->folder, spec->host->name, name, err);

    if (log_fd < 0)
        return log_fd;
    struct child *child = &pipeline->children[pipeline->child_count++];
    struct process_spec process = {
        .argv = argv,
        .fds = { in_fd, out_fd < 0 ? log_fd : out_fd, log_fd },
        .dies_with_us = true,
    };
    const char *program = argv[0];

    *child = (struct child){ .log_fd = log_fd };
    snprintf(child->name, sizeof(child->name), "%s", name);
    argv[0] = path;
    rc = process_spawn(&process, &child->process, err);
    argv[0] = program;
    return rc;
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
    char streams[PATH_MAX];
    const char *argv[] = { program,  "--name",         spec->name,  "--testbed", "-",
                           "--host", spec->host->name, "--streams", streams,     NULL };
    int output[2];
    int rc = path_format(streams, err, "%s/streams", spec->folder);
    int in_fd = rc ? rc : open_text(spec->testbed_text, err);

    if (in_fd < 0)
        return in_fd;
    if (pipe2(output, O_CLOEXEC | O_NONBLOCK)) {
        rc = error_set(err, -EMFILE, "cannot start %s: %s", program, strerror(errno));
    } else {
        pipeline->output_fd = output[0];
        rc = spawn(pipeline, spec, program + strlen("anytest-"), argv, in_fd, output[1], err);
        close(output[1]);
    }
    close(in_fd);
    return rc;
}

/* `lane` is NULL for a stage that serves the whole host. */
static int spawn_stage(struct pipeline *pipeline, const struct pipeline_spec *spec,
                       const char *kind, const char *lane, struct error *err)
{
    char program[32], name[16];
    const char *argv[] = { program, "--name", spec->name, lane ? "--lane" : NULL, lane, NULL };
    int in_fd = open_text("", err);

    if (in_fd < 0)
        return in_fd;
    snprintf(program, sizeof(program), "anytest-%s", kind);
    snprintf(name, sizeof(name), "%s%s", kind, lane ? lane : "");
    int rc = spawn(pipeline, spec, name, argv, in_fd, -1, err);

    close(in_fd);
    return rc;
}

int children_spawn_stages(struct pipeline *pipeline, const struct pipeline_spec *spec,
                          struct error *err)
{
    uint32_t lanes = spec->host->port_count ? spec->testbed->tester.lanes : 0;
    int rc = spawn_stage(pipeline, spec, "logger", NULL, err);

    if (!rc && spec->host->nic_count)
        rc = spawn_stage(pipeline, spec, "verbs", NULL, err);
    for (uint32_t i = 0; !rc && i < lanes; i++) {
        char lane[12];

        snprintf(lane, sizeof(lane), "%u", i);
        rc = spawn_stage(pipeline, spec, "tx", lane, err);
        if (!rc)
            rc = spawn_stage(pipeline, spec, "rx", lane, err);
    }
    return rc;
}

static size_t count_ended(struct pipeline *pipeline)
{
    size_t count = 0;

    for (size_t i = 0; i < pipeline->child_count; i++)
        count += process_ended(&pipeline->children[i].process);
    return count;
}

bool children_any_ended(struct pipeline *pipeline)
{
    return count_ended(pipeline) > 0;
}

/* Waits until `count` have ended. A request to stop that comes meanwhile ends the wait. */
static void await_ended(struct pipeline *pipeline, size_t count, uint64_t timeout_ns)
{
    uint64_t deadline_ns = monotonic_ns() + timeout_ns;
    int signals = signals_count();

    while (count_ended(pipeline) < count && monotonic_ns() < deadline_ns &&
           signals_count() == signals)
        sleep_ns(TICK_NS);
}

/* The others leave in good order when one is killed, so a signal marks the cause. */
static struct child *find_culprit(struct pipeline *pipeline)
{
    struct child *culprit = NULL;

    for (size_t i = 0; i < pipeline->child_count; i++) {
        struct child *child = &pipeline->children[i];

        if (process_ended(&child->process) &&
            (!culprit || (child->process.signal && !culprit->process.signal)))
            culprit = child;
    }
    return culprit;
}

int children_blame(struct pipeline *pipeline, struct error *err)
{
    char fate[PROCESS_FATE_MAX], tail[768];

    await_ended(pipeline, 1, DYING_NS);
    await_ended(pipeline, pipeline->child_count, SETTLE_NS);
    struct child *culprit = find_culprit(pipeline);

    if (!culprit)
        return -EIO;
    const char *words = culprit->process.signal ? "" : "something else told it to stop";

    if (culprit->process.status)
        words = log_tail(culprit->log_fd, 1, tail, sizeof(tail));
    return error_set(err, -ECHILD, "%s%s %s%s%s", pipeline->solo ? "anytest-" : "the stage ",
                     culprit->name, process_fate(&culprit->process, fate), *words ? ": " : "",
                     words);
}

void children_end(struct pipeline *pipeline)
{
    uint64_t deadline_ns = monotonic_ns() + QUIT_NS;
    int signals = signals_count();

    if (!pipeline->child_count)
        return;
    while (!process_wait(&pipeline->children[0].process, TICK_NS) && monotonic_ns() < deadline_ns &&
           signals_count() == signals)
        continue;
    for (size_t i = 0; i < pipeline->child_count; i++)
        process_signal(&pipeline->children[i].process, SIGTERM);
    if (signals_count() == signals)
        await_ended(pipeline, pipeline->child_count, ORPHAN_NS);
    while (pipeline->child_count) {
        struct child *child = &pipeline->children[--pipeline->child_count];

        process_finish(&child->process);
        close_fd(&child->log_fd);
    }
}
