#include "primary/orchestrator/experiment/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "primary/orchestrator/experiment/progress.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/message.h"

#define DYING_NS (2 * NS_PER_S)
#define TAIL_LINES 8

static int spawn(struct remote *remote, const struct launch *launch, struct error *err)
{
    int input[2] = { -1, -1 }, output[2] = { -1, -1 };
    int rc = 0;

    if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC))
        rc = error_set(err, -EMFILE, "cannot make a pipe: %s", strerror(errno));
    struct process_spec spec = {
        .argv = launch->argv,
        .fds = { input[0], output[1], remote->log_fd },
        .own_session = true,
    };

    if (!rc)
        rc = process_spawn(&spec, &remote->process, err);
    close_fd(&input[0]);
    close_fd(&output[1]);
    remote->channel = jsonl_open(output[0], input[1]);
    return rc;
}

int remote_launch(struct remote *remote, const struct launch_site *site,
                  const struct host_conf *host, const char *pipeline_name, struct error *err)
{
    struct launch launch;

    *remote = (struct remote){
        .launcher = launcher_of(host),
        .channel = jsonl_open(-1, -1),
        .log_fd = log_open(site->folder, host->name, "host", err),
    };
    memcpy(remote->name, host->name, sizeof(remote->name));
    if (remote->log_fd < 0)
        return remote->log_fd;
    int rc = runtime_locate(pipeline_name, &remote->runtime, err);

    if (rc || (rc = launcher_command(site, host, &launch, err)))
        return rc;
    return spawn(remote, &launch, err);
}

/* The first line names the host and its fate; the end of its log follows. */
static int explain_loss(struct remote *remote, struct error *err)
{
    char fate[PROCESS_FATE_MAX], tail[768];
    bool ended = process_wait(&remote->process, DYING_NS);
    const char *lines = log_tail(remote->log_fd, TAIL_LINES, tail, sizeof(tail));

    if (ended)
        error_format(err, "%s %s", remote->launcher->prefix ? "its launcher" : "`anytest host`",
                     process_fate(&remote->process, fate));
    error_prefix(err, "host %s", remote->name);
    if (*lines)
        error_format(err, "%s; logs/%s-host.log ends:\n%s", err->text, remote->name, lines);
    return -EPIPE;
}

static int send_request(struct remote *remote, json_t *request, struct error *err)
{
    int rc = jsonl_send(&remote->channel, request, err);

    remote->unanswered++;
    remote->renewed_ns = monotonic_ns();
    if (rc != -EPIPE)
        return rc;
    struct error last_words;

    rc = remote_collect(remote, &last_words);
    if (rc)
        *err = last_words;
    return rc ? rc : explain_loss(remote, err);
}

int remote_ask(struct remote *remote, json_t *request, struct error *err)
{
    json_decref(remote->answer);
    remote->answer = NULL;
    remote->wanted = true;
    remote->asked_ns = monotonic_ns();
    return send_request(remote, request, err);
}

int remote_renew_lease(struct remote *remote, struct error *err)
{
    return remote->unanswered ? 0 : send_request(remote, message_new("status"), err);
}

static void pass_on_notices(const struct remote *remote, json_t *answer)
{
    json_t *notice;
    size_t i;

    json_array_foreach (json_object_get(answer, "notices"), i, notice)
        if (json_is_string(notice))
            progress_notice("host %s: %s", remote->name, json_string_value(notice));
    json_object_del(answer, "notices");
}

int remote_collect(struct remote *remote, struct error *err)
{
    json_t *answer;
    int rc;

    while (!(rc = jsonl_receive(&remote->channel, 0, &answer, err))) {
        if (!message_flag(answer, "ok")) {
            error_format(err, "host %s: %s", remote->name, message_text(answer, "error"));
            json_decref(answer);
            return -EREMOTEIO;
        }
        remote->started = true;
        pass_on_notices(remote, answer);
        if (remote->unanswered && !--remote->unanswered && remote->wanted) {
            remote->answered_ns = monotonic_ns();
            remote->answer = answer;
            remote->wanted = false;
        } else {
            json_decref(answer);
        }
    }
    return rc == -EAGAIN ? 0 : explain_loss(remote, err);
}

void remote_quit(struct remote *remote)
{
    struct error ignored;

    if (process_ended(&remote->process))
        return;
    jsonl_send(&remote->channel, message_new("quit"), &ignored);
    /* Until its host is up, a launcher reads nothing. */
    if (!remote->started && remote->launcher->prefix)
        kill(-remote->process.pid, SIGTERM);
}

void remote_close(struct remote *remote)
{
    bool launched = remote->process.pid;

    close_fd(&remote->channel.out_fd);
    process_finish(&remote->process);
    if (launched && remote->launcher->shares_machine)
        runtime_remove(&remote->runtime);
    close_fd(&remote->channel.in_fd);
    close_fd(&remote->log_fd);
    jsonl_close(&remote->channel);
    json_decref(remote->answer);
    remote->answer = NULL;
}
