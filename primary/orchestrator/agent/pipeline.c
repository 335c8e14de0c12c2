#include "primary/orchestrator/agent/pipeline.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/config/footprint.h"
#include "common/machine/restore.h"
#include "common/util/hugepages.h"
#include "common/util/roster.h"
#include "primary/orchestrator/agent/attach.h"
#include "primary/orchestrator/agent/children.h"
#include "primary/orchestrator/agent/supervisor.h"
#include "primary/orchestrator/system/message.h"

#define START_S 120 /* the lab's guest is emulated, and may share its core */
#define ATTACH_S 3  /* for stages that a script launched a moment ago */
#define TICK_MS 20
#define DYING_NS NS_PER_S /* from a closed socket to a process that can be reaped */

struct pipeline pipeline_new(int (*keep_waiting)(void *, struct error *), void *context)
{
    return (struct pipeline){
        .keep_waiting = keep_waiting,
        .context = context,
        .output_fd = -1,
        .supervisor_fd = -1,
        .control = jsonl_open(-1, -1),
    };
}

static json_t *notices_of(struct pipeline *pipeline)
{
    if (!pipeline->notices)
        pipeline->notices = json_array();
    return pipeline->notices;
}

/* Copies a line of the primary's output to its log; false when there is none yet. */
static bool take_output(struct pipeline *pipeline, char *line, size_t size)
{
    size_t length = 0;

    while (length < size - 1 && read(pipeline->output_fd, &line[length], 1) == 1) {
        if (line[length++] == '\n')
            break;
    }
    line[length] = '\0';
    if (length)
        dprintf(pipeline->child_count ? pipeline->children[0].log_fd : STDERR_FILENO, "%s", line);
    if (!strncmp(line, RESTORE_NOTICE, strlen(RESTORE_NOTICE)))
        json_array_append_new(notices_of(pipeline),
                              json_stringn(line + strlen(RESTORE_NOTICE),
                                           strcspn(line, "\n") - strlen(RESTORE_NOTICE)));
    return length > 0;
}

int pipeline_check(struct pipeline *pipeline, struct error *err)
{
    char line[256];

    if (pipeline->control.in_fd >= 0 && pipeline->child_count) {
        while (take_output(pipeline, line, sizeof(line)))
            continue;
    }
    int rc = frozen_check(&pipeline->primary_watch, pipeline->primary_pid,
                          pipeline->solo ? "anytest-solo" : "the primary", err);

    return rc ? rc : supervisor_tend(pipeline, err);
}

static int keep_waiting(void *context, struct error *err)
{
    struct pipeline *pipeline = context;
    int rc = pipeline->keep_waiting(pipeline->context, err);

    return rc ? rc : pipeline_check(pipeline, err);
}

/* Fails if an answer shows a stage that has failed, or a thread that has gone. */
static int check_stages(const struct pipeline *pipeline, const json_t *answer, struct error *err)
{
    json_t *stage;
    size_t i;

    json_array_foreach (json_object_get(answer, "stages"), i, stage) {
        const char *name = member_text(stage, "name");

        if (member_is(stage, "state", "failed"))
            return error_set(err, -ECHILD, "the stage %s failed: %s", name,
                             member_text(stage, "error"));
        if (pipeline->solo && member_is(stage, "state", "gone"))
            return error_set(err, -ECHILD, "the stage %s has gone", name);
    }
    return 0;
}

static int ask_primary(struct pipeline *pipeline, json_t *request, json_t **answer,
                       struct error *err)
{
    int rc = jsonl_send(&pipeline->control, request, err);

    *answer = NULL;
    pipeline->asking = true;
    if (rc && rc != -EPIPE && rc != -ECONNRESET)
        return rc;
    while (!rc && (rc = jsonl_receive(&pipeline->control, TICK_MS, answer, err)) == -EAGAIN) {
        rc = keep_waiting(pipeline, err);
        if (rc)
            return rc;
    }
    pipeline->asking = false;
    if (rc) {
        error_prefix(err, "the primary");
        children_blame(pipeline, DYING_NS, err);
        return -ECHILD;
    }
    rc = check_stages(pipeline, *answer, err);
    if (rc) {
        children_blame(pipeline, DYING_NS / 10, err);
        json_decref(*answer);
        *answer = NULL;
    }
    return rc;
}

static int await_primary(struct pipeline *pipeline, struct error *err)
{
    uint64_t deadline_ns = awake_ns() + START_S * NS_PER_S;
    char line[256];
    int rc;

    while (!(rc = keep_waiting(pipeline, err))) {
        poll(&(struct pollfd){ .fd = pipeline->output_fd, .events = POLLIN }, 1, TICK_MS);
        while (take_output(pipeline, line, sizeof(line))) {
            if (strcmp(line, "ready\n") == 0)
                return 0;
        }
        if (awake_ns() > deadline_ns)
            return error_set(err, -ETIMEDOUT, "the primary was not ready after %d s", START_S);
    }
    return rc;
}

static int connect_primary(struct pipeline *pipeline, struct error *err)
{
    int fd = runtime_connect(&pipeline->runtime, err);
    struct ucred peer = { 0 };

    if (fd < 0) {
        children_blame(pipeline, DYING_NS, err);
        return fd;
    }
    pipeline->control = jsonl_open(fd, fd);
    pipeline->control.keep_waiting = keep_waiting;
    pipeline->control.context = pipeline;
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
    pipeline->primary_pid = peer.pid;
    return 0;
}

static int start_primary(struct pipeline *pipeline, const struct pipeline_spec *spec,
                         struct error *err)
{
    int rc = children_spawn_primary(pipeline, spec, err);

    pipeline->primary_pid = pipeline->children[0].process.pid;
    if (!rc)
        rc = await_primary(pipeline, err);
    if (rc && pipeline->child_count && pipeline->children[0].process.status == EXIT_NO_HUGEPAGES)
        return -ENOSPC;
    return rc ? rc : connect_primary(pipeline, err);
}

/* -ENOSPC: there are no hugepages for them. */
static int start_processes(struct pipeline *pipeline, const struct pipeline_spec *spec,
                           struct error *err)
{
    char mount[PATH_MAX];

    if (hugepages_find(footprint_bytes(spec->testbed, spec->host), mount, err))
        return -ENOSPC;
    int rc = start_primary(pipeline, spec, err);

    if (rc)
        return rc;
    pipeline->supervisor_fd = runtime_lock(&pipeline->runtime, ROSTER_SUPERVISOR);
    return children_spawn_stages(pipeline, spec, err);
}

static int start_in_mode(struct pipeline *pipeline, const struct pipeline_spec *spec,
                         struct error *err)
{
    int mode = spec->testbed->tester.mode;

    if (mode != MODE_SOLO) {
        int rc = start_processes(pipeline, spec, err);

        if (rc != -ENOSPC)
            return rc;
        if (mode == MODE_PROCESSES)
            return error_set(err, rc, "tester.mode is \"processes\", which needs hugepages: %s",
                             err->text);
        error_format(&pipeline->notice,
                     "running the stages as threads of anytest-solo, since separate processes "
                     "need hugepages: %s",
                     err->text);
        pipeline_stop(pipeline);
    }
    pipeline->solo = true;
    return start_primary(pipeline, spec, err);
}

static const char *first_unready(const json_t *status)
{
    json_t *stage;
    size_t i;

    json_array_foreach (json_object_get(status, "stages"), i, stage) {
        if (!member_is(stage, "state", "ready"))
            return member_text(stage, "name");
    }
    return NULL;
}

/* The supervisor bounds the wait for a stage that has been there before. */
static int await_stages(struct pipeline *pipeline, uint64_t timeout_s, json_t **status,
                        struct error *err)
{
    uint64_t begun_ns = awake_ns();
    int rc;

    while (!(rc = ask_primary(pipeline, message_new("status"), status, err))) {
        const char *unready = first_unready(*status);

        if (!unready)
            return 0;
        if ((awake_ns() - begun_ns) / NS_PER_S >= timeout_s)
            rc = error_set(err, -ETIMEDOUT, "the stage %s was not ready after %u s", unready,
                           (unsigned)timeout_s);
        json_decref(*status);
        *status = NULL;
        if (rc || (rc = keep_waiting(pipeline, err)) ||
            (rc = supervisor_check_spent(pipeline, err)))
            break;
        sleep_ns(TICK_MS * NS_PER_MS / 2);
    }
    return rc;
}

int pipeline_ask(struct pipeline *pipeline, json_t *request, json_t **answer, struct error *err)
{
    bool drains = member_is(request, "op", "drain");
    json_t *status = NULL;
    int rc =
        member_is(request, "op", "load") ? await_stages(pipeline, TIME_NEVER, &status, err) : 0;

    json_decref(status);
    if (rc) {
        json_decref(request);
        return rc;
    }
    rc = ask_primary(pipeline, request, answer, err);
    if (!rc && drains && pipeline->borrowing &&
        (rc = borrowing_copy(pipeline->borrowing, *answer, err)))
        json_decref(*answer);
    if (rc)
        return rc;
    json_array_extend(pipeline->notices, json_object_get(*answer, "notices")); /* the primary's */
    json_object_set_new(*answer, "notices", pipeline->notices);
    pipeline->notices = NULL;
    return 0;
}

static int attach(struct pipeline *pipeline, const struct pipeline_spec *spec, json_t **status,
                  struct error *err)
{
    int rc = connect_primary(pipeline, err);

    pipeline->solo = runtime_is_locked(&pipeline->runtime, "solo");
    if (!rc && (rc = await_stages(pipeline, ATTACH_S, status, err)) == -ETIMEDOUT)
        error_format(err, "%s; `anytest stage start --name %s` starts those that are missing",
                     err->text, spec->name);
    if (!rc &&
        (rc = borrowing_open(&pipeline->runtime, spec->folder, *status, &pipeline->borrowing, err)))
        json_decref(*status);
    return rc;
}

int pipeline_start(struct pipeline *pipeline, const struct pipeline_spec *spec, json_t **status,
                   struct error *err)
{
    int rc = runtime_locate(spec->name, &pipeline->runtime, err);

    if (rc)
        return rc;
    pipeline->tester = spec->testbed->tester;
    frozen_set_limit(pipeline->tester.hang_timeout_ns);
    pipeline->whole_ns = awake_ns();
    if (spec->attach)
        return attach(pipeline, spec, status, err);
    runtime_sweep();
    rc = start_in_mode(pipeline, spec, err);
    return rc ? rc : await_stages(pipeline, START_S, status, err);
}

void pipeline_stop(struct pipeline *pipeline)
{
    int fd = pipeline->control.in_fd;
    struct error ignored;

    borrowing_close(pipeline->borrowing);
    pipeline->borrowing = NULL;
    if (!pipeline->child_count) {
        jsonl_close(&pipeline->control);
        close_fd(&fd);
        return;
    }
    if (fd < 0 || pipeline->asking || jsonl_send(&pipeline->control, message_new("quit"), &ignored))
        process_signal(&pipeline->children[0].process, SIGTERM);
    children_end(pipeline);
    for (char line[256]; pipeline->output_fd >= 0 && take_output(pipeline, line, sizeof(line));)
        continue;
    restore_after_crashes(&pipeline->runtime, true, notices_of(pipeline));
    jsonl_close(&pipeline->control);
    close_fd(&fd);
    close_fd(&pipeline->output_fd);
    close_fd(&pipeline->supervisor_fd);
    runtime_remove(&pipeline->runtime);
}
