#include "primary/orchestrator/agent/pipeline.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/config/pipeline_memory.h"
#include "common/machine/restore.h"
#include "common/util/hugepages.h"
#include "primary/orchestrator/agent/children.h"
#include "primary/orchestrator/agent/supervisor.h"

#define START_S 120 /* the lab's guest is emulated, and may share its core */
#define ATTACH_S 3  /* for stages that a script launched a moment ago */
#define TICK_MS 20
#define DYING_NS NS_PER_S /* from a closed socket to a process that can be reaped */

struct pipeline pipeline_new(int (*keep_waiting)(void *, struct error *), void *context,
                             json_t *notices)
{
    return (struct pipeline){
        .notices = notices,
        .keep_waiting = keep_waiting,
        .context = context,
        .output_fd = -1,
        .supervisor_fd = -1,
        .control = jsonl_open(-1, -1),
    };
}

/* Copies what the primary has printed to its log. Returns whether "ready" was in it. */
static bool take_output(struct pipeline *pipeline)
{
    for (bool ready = false;;) {
        char line[256];
        size_t length = 0;

        while (length < sizeof(line) - 1 && read(pipeline->output_fd, &line[length], 1) == 1) {
            if (line[length++] == '\n')
                break;
        }
        if (!length)
            return ready;
        line[length] = '\0';
        dprintf(pipeline->child_count ? pipeline->children[0].log_fd : STDERR_FILENO, "%s", line);
        ready |= !strcmp(line, "ready\n");
        if (g_str_has_prefix(line, RESTORE_NOTICE))
            json_array_append_new(pipeline->notices,
                                  json_stringn(line + strlen(RESTORE_NOTICE),
                                               strcspn(line, "\n") - strlen(RESTORE_NOTICE)));
    }
}

int pipeline_check(struct pipeline *pipeline, struct error *err)
{
    if (pipeline->control.in_fd >= 0 && pipeline->child_count)
        take_output(pipeline);
    int rc = frozen_check(&pipeline->primary_watch, pipeline->primary_pid,
                          pipeline->solo ? "anytest-solo" : "the primary", err);

    return rc ? rc : supervisor_check(pipeline, err);
}

static int keep_waiting(void *context, struct error *err)
{
    struct pipeline *pipeline = context;
    int rc = pipeline->keep_waiting(pipeline->context, err);

    return rc ? rc : pipeline_check(pipeline, err);
}

/* Fails if an answer shows a stage that has failed, or a thread that has gone. */
static int check_stages(const struct pipeline *pipeline, const struct roster *roster,
                        struct error *err)
{
    for (const struct roster_entry *stage = roster->stages; stage < roster->stages + roster->count;
         stage++) {
        if (stage->state == ROSTER_FAILED)
            return error_set(err, -ECHILD, "the stage %s failed: %s", stage->name,
                             stage->error ? stage->error : "");
        if (pipeline->solo && stage->state == ROSTER_GONE)
            return error_set(err, -ECHILD, "the stage %s has gone", stage->name);
    }
    return 0;
}

static int ask_primary(struct pipeline *pipeline, const struct request *request,
                       struct answer *answer, struct error *err)
{
    int rc = request_send(&pipeline->control, request, err);

    pipeline->asking = true;
    if (rc && rc != -EPIPE && rc != -ECONNRESET)
        return rc;
    while (!rc && (rc = answer_receive(&pipeline->control, TICK_MS, answer, err)) == -EAGAIN) {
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
    rc = check_stages(pipeline, &answer->roster, err);
    if (rc)
        children_blame(pipeline, DYING_NS / 10, err);
    return rc;
}

static int await_primary(struct pipeline *pipeline, struct error *err)
{
    uint64_t deadline_ns = awake_ns() + START_S * NS_PER_S;
    int rc;

    while (!(rc = keep_waiting(pipeline, err))) {
        poll(&(struct pollfd){ .fd = pipeline->output_fd, .events = POLLIN }, 1, TICK_MS);
        if (take_output(pipeline))
            return 0;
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
    pipeline->control = (struct jsonl){ fd, fd, .keep_waiting = keep_waiting, .context = pipeline };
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

    if (hugepages_find(pipeline_memory_bytes(spec->testbed, spec->host), mount, err))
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
    struct error notice = { "" };

    if (mode != MODE_SOLO) {
        int rc = start_processes(pipeline, spec, err);

        if (rc != -ENOSPC)
            return rc;
        if (mode == MODE_PROCESSES)
            return error_set(err, rc, "tester.mode is \"processes\", which needs hugepages: %s",
                             err->text);
        error_format(&notice,
                     "running the stages as threads of anytest-solo, since separate processes "
                     "need hugepages: %s",
                     err->text);
        pipeline_stop(pipeline);
    }
    pipeline->solo = true;
    int rc = start_primary(pipeline, spec, err);

    if (!rc && notice.text[0])
        json_array_append_new(pipeline->notices, json_clean_string(notice.text));
    return rc;
}

static const char *first_unready(const struct roster *roster)
{
    for (size_t i = 0; i < roster->count; i++)
        if (roster->stages[i].state != ROSTER_READY)
            return roster->stages[i].name;
    return NULL;
}

/* The supervisor bounds the wait for a stage that has been there before. */
static int await_stages(struct pipeline *pipeline, uint64_t timeout_s, struct answer *status,
                        struct error *err)
{
    uint64_t begun_ns = awake_ns();
    int rc;

    while (!(rc = ask_primary(pipeline, &(struct request){ .op = OP_STATUS }, status, err))) {
        const char *unready = first_unready(&status->roster);

        if (!unready)
            return 0;
        if ((awake_ns() - begun_ns) / NS_PER_S >= timeout_s)
            return error_set(err, -ETIMEDOUT, "the stage %s was not ready after %u s", unready,
                             (unsigned)timeout_s);
        if ((rc = keep_waiting(pipeline, err)) || (rc = supervisor_check_spent(pipeline, err)))
            break;
        sleep_ns(TICK_MS * NS_PER_MS / 2);
    }
    return rc;
}

int pipeline_ask(struct pipeline *pipeline, const struct request *request, struct answer *answer,
                 struct error *err)
{
    int rc = request->op == OP_LOAD ? await_stages(pipeline, TIME_NEVER, answer, err) : 0;

    if (rc || (rc = ask_primary(pipeline, request, answer, err)))
        return rc;
    return request->op == OP_DRAIN && pipeline->attachment.from[0]
               ? attach_copy_trial(&pipeline->attachment, answer, err)
               : 0;
}

static int attach(struct pipeline *pipeline, const struct pipeline_spec *spec,
                  struct answer *status, struct error *err)
{
    int rc = connect_primary(pipeline, err);

    pipeline->solo = runtime_is_locked(&pipeline->runtime, "solo");
    if (!rc && (rc = await_stages(pipeline, ATTACH_S, status, err)) == -ETIMEDOUT)
        error_format(err, "%s; `anytest stage start --name %s` starts those that are missing",
                     err->text, spec->start->name);
    return rc ? rc
              : attach_open(&pipeline->attachment, &pipeline->runtime, spec->folder, status, err);
}

int pipeline_start(struct pipeline *pipeline, const struct pipeline_spec *spec,
                   struct answer *status, struct error *err)
{
    int rc = runtime_locate(spec->start->name, &pipeline->runtime, err);

    if (rc)
        return rc;
    pipeline->tester = spec->testbed->tester;
    frozen_set_limit(pipeline->tester.hang_timeout_ns);
    pipeline->all_ready_ns = awake_ns();
    if (spec->start->attach) {
        rc = attach(pipeline, spec, status, err);
    } else {
        runtime_sweep();
        if (!(rc = start_in_mode(pipeline, spec, err)))
            rc = await_stages(pipeline, START_S, status, err);
    }
    status->mode = pipeline->solo ? "solo" : "processes";
    return rc;
}

void pipeline_stop(struct pipeline *pipeline)
{
    int fd = pipeline->control.in_fd;
    struct error ignored;

    if (!pipeline->child_count) {
        jsonl_close(&pipeline->control);
        close_fd(&fd);
        return;
    }
    if (fd < 0 || pipeline->asking ||
        request_send(&pipeline->control, &(struct request){ .op = OP_QUIT }, &ignored))
        process_signal(&pipeline->children[0].process, SIGTERM);
    children_end(pipeline);
    if (pipeline->output_fd >= 0)
        take_output(pipeline);
    restore_after_crashes(&pipeline->runtime, true, pipeline->notices);
    jsonl_close(&pipeline->control);
    close_fd(&fd);
    close_fd(&pipeline->output_fd);
    close_fd(&pipeline->supervisor_fd);
    runtime_remove(&pipeline->runtime);
}
