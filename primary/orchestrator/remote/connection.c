#include "primary/orchestrator/remote/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "common/config/units.h"
#include "common/machine/restore.h"
#include "primary/orchestrator/remote/remote_command.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/message.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define DYING_NS (2 * NS_PER_S)
#define TAIL_LINES 8
#define TURN_NS (50 * NS_PER_MS) /* a host that ships much must let the others be served */
#define BUSY_NS (60 * NS_PER_S)  /* between trials, its disk or its NIC may keep it silent */

/* While a request is too large for the pipe, and the host does not read. */
static int keep_sending(void *context, struct error *err)
{
    struct remote *remote = context;

    if (signals_overdue(STOP_DRAIN))
        return error_set(err, -EINTR, "interrupted");
    return remote_check_silence(remote, monotonic_ns(), false, err);
}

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
        .cleans_up = remote->away,
    };

    if (!rc)
        rc = process_spawn(&spec, &remote->process, err);
    close_fd(&input[0]);
    close_fd(&output[1]);
    remote->channel = jsonl_open(output[0], input[1]);
    remote->channel.keep_waiting = keep_sending;
    remote->channel.context = remote;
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
        .away = host_is_away(host),
        .reach_ns = reach_timeout_ns(&site->config->testbed.launch, host),
        .silence_ns = site->config->testbed.launch.silence_ns,
    };
    intake_open(&remote->intake, site->folder, host->name);
    memcpy(remote->name, host->name, sizeof(remote->name));
    if (remote->log_fd < 0)
        return remote->log_fd;
    int rc = runtime_locate(pipeline_name, &remote->runtime, err);

    if (rc || (rc = launcher_command(site, host, &launch, err)))
        return rc;
    return spawn(remote, &launch, err);
}

/* The first line names the host and its fate; the end of its log follows. */
static void blame(const struct remote *remote, struct error *err)
{
    char tail[768];
    const char *lines = log_tail(remote->log_fd, TAIL_LINES, tail, sizeof(tail));

    error_prefix(err, "host %s", remote->name);
    if (*lines)
        error_format(err, "%s; logs/%s-host.log ends:\n%s", err->text, remote->name, lines);
}

static int explain_loss(struct remote *remote, struct error *err)
{
    char fate[PROCESS_FATE_MAX];

    if (process_wait(&remote->process, DYING_NS))
        error_format(err, "%s %s",
                     remote->launcher->prefix || remote->away ? "its launcher" : "`anytest host`",
                     process_fate(&remote->process, fate));
    blame(remote, err);
    return -EPIPE;
}

static uint64_t silent_for_ns(const struct remote *remote, uint64_t now_ns)
{
    uint64_t since_ns = max_u64(remote->heard_ns, remote->renewed_ns);

    return remote->away && remote->unanswered ? now_ns - min_u64(now_ns, since_ns) : 0;
}

static const char *process_name(const struct remote *remote)
{
    return remote->launcher->shares_machine ? "`anytest host`" : "its launcher";
}

/* `anytest host` watches its own stages, but nobody else watches QEMU or a relay. */
static int check_frozen(struct remote *remote, struct error *err)
{
    struct process *process = &remote->process;
    int rc = remote->launcher->shares_machine
                 ? frozen_check(&process->watch, process->pid, process_name(remote), err)
                 : frozen_check_family(&process->watch, process->pid, process_name(remote), err);

    if (rc)
        error_prefix(err, "host %s", remote->name);
    return rc;
}

int remote_check_silence(struct remote *remote, uint64_t now_ns, bool prompt, struct error *err)
{
    uint64_t limit_ns =
        remote->heard_ns ? max_u64(remote->silence_ns, prompt ? 0 : BUSY_NS) : remote->reach_ns;
    char limit[UNITS_TEXT_MAX];

    if (silent_for_ns(remote, now_ns) <= limit_ns)
        return check_frozen(remote, err);
    units_format(UNITS_TIME, limit_ns, limit);
    if (remote->heard_ns)
        error_format(err, "it has dropped out: nothing came from it for %s%s", limit,
                     prompt ? " (launch.silence)" : "");
    else
        error_format(err, "cannot reach it: no answer within %s (launch.timeout)", limit);
    blame(remote, err);
    return -ETIMEDOUT;
}

static int send_request(struct remote *remote, json_t *request, struct error *err)
{
    remote->unanswered++;
    remote->renewed_ns = monotonic_ns();
    int rc = jsonl_send(&remote->channel, request, err);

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
    remote->awaited_ns = awake_ns();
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

static int take_aside(struct remote *remote, json_t *aside, struct error *err)
{
    int rc = intake_take(&remote->intake, aside, err);

    if (!member_is(aside, "aside", "alive"))
        remote->awaited_ns = awake_ns(); /* the wait for its answer begins anew */
    if (remote->intake.whole)
        jsonl_send(&remote->channel, message_new("forget"), &(struct error){ "" });
    json_decref(aside);
    if (rc)
        error_prefix(err, "host %s", remote->name);
    return rc ? -EREMOTEIO : 0;
}

/* As jsonl_receive(), but only answers come out. What a login script prints is passed over. */
static int receive(struct remote *remote, json_t **answer, struct error *err)
{
    if (!remote->away)
        return jsonl_receive(&remote->channel, 0, answer, err);
    for (uint64_t end_ns = monotonic_ns() + TURN_NS; monotonic_ns() < end_ns;) {
        size_t held = remote->channel.used;
        int rc = jsonl_receive(&remote->channel, 0, answer, err);
        bool aside = !rc && json_object_get(*answer, "aside");

        remote->mute = rc == -EPIPE;
        if (!remote->heard_ns && !aside &&
            (!rc ? !json_object_get(*answer, "ok") : rc == -EBADMSG)) {
            json_decref(*answer);
            continue;
        }
        if (!rc || (remote->heard_ns && remote->channel.used > held))
            remote->heard_ns = monotonic_ns();
        if (!aside || (rc = take_aside(remote, *answer, err)))
            return rc;
    }
    return -EAGAIN;
}

int remote_collect(struct remote *remote, struct error *err)
{
    json_t *answer;
    int rc;

    while (!(rc = receive(remote, &answer, err))) {
        if (!member_flag(answer, "ok")) {
            error_format(err, "host %s: %s", remote->name, member_text(answer, "error"));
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
    if (rc == -EREMOTEIO)
        return rc;
    return rc == -EAGAIN ? 0 : explain_loss(remote, err);
}

void remote_quit(struct remote *remote)
{
    struct error ignored;

    if (process_ended(&remote->process))
        return;
    frozen_thaw(remote->process.pid);
    /* Hosts that are cut off together fall silent at nearly the same time. */
    bool lost = remote->away && (!remote->heard_ns || silent_for_ns(remote, monotonic_ns()) >
                                                          remote->silence_ns / 4 * 3);

    if (lost) {
        remote->lost_ns = monotonic_ns();
        process_signal(&remote->process, SIGTERM);
        return;
    }
    jsonl_send(&remote->channel, message_new("quit"), &ignored);
    /* Until its host is up, a launcher reads nothing. */
    if (!remote->started && remote->launcher->prefix)
        kill(-remote->process.pid, SIGTERM);
}

bool remote_part(struct remote *remote)
{
    bool ended = process_ended(&remote->process); /* first, so that nothing stays unread */
    uint64_t heard_ns = remote->heard_ns;
    json_t *answer;

    frozen_thaw(remote->process.pid);
    while (remote->channel.in_fd >= 0 && !receive(remote, &answer, &(struct error){ "" })) {
        pass_on_notices(remote, answer);
        json_decref(answer);
    }
    if (remote->lost_ns && monotonic_ns() - remote->lost_ns > DYING_NS / 4)
        return true;
    return ended && remote->heard_ns == heard_ns;
}

/* In case `anytest host` was killed before it could do this. */
static void clear_up_after(struct remote *remote)
{
    json_t *last_words = json_pack("{s[]}", "notices");

    restore_after_crashes(&remote->runtime, true, json_object_get(last_words, "notices"));
    pass_on_notices(remote, last_words);
    json_decref(last_words);
    runtime_remove(&remote->runtime);
}

void remote_close(struct remote *remote)
{
    bool launched = remote->process.pid;

    close_fd(&remote->channel.out_fd);
    process_finish(&remote->process);
    if (launched && remote->launcher->shares_machine)
        clear_up_after(remote);
    close_fd(&remote->channel.in_fd);
    close_fd(&remote->log_fd);
    intake_close(&remote->intake, remote->started);
    jsonl_close(&remote->channel);
    json_decref(remote->answer);
    remote->answer = NULL;
}
