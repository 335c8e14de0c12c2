#include "primary/orchestrator/remote/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "common/config/units.h"
#include "common/machine/restore.h"
#include "primary/orchestrator/remote/remote_command.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define DYING_NS (2 * NS_PER_S)
#define TAIL_LINES 8
#define TURN_NS (50 * NS_PER_MS) /* a host that uploads much must let the others be served */
#define BUSY_NS (60 * NS_PER_S)  /* between trials, its disk or its NIC may keep it silent */

/* The first line names the host and its fate; the end of its log follows. */
static void blame(const struct host_connection *host, struct error *err)
{
    struct error tail = log_tail(host->log_fd, TAIL_LINES);

    error_prefix(err, "host %s", host->name);
    if (*tail.text)
        error_format(err, "%s; logs/%s-host.log ends:\n%s", err->text, host->name, tail.text);
}

static int explain_loss(struct host_connection *host, struct error *err)
{
    if (process_wait(&host->process, DYING_NS))
        error_format(err, "%s %s",
                     host->launcher->lab_verb || host->away ? "its launcher" : "`anytest host`",
                     process_fate(&host->process));
    blame(host, err);
    return -EPIPE;
}

static uint64_t silent_for_ns(const struct host_connection *host, uint64_t now_ns)
{
    uint64_t since_ns = max_u64(host->heard_ns, host->renewed_ns);

    return host->away && host->unanswered ? excess_u64(now_ns, since_ns) : 0;
}

/* `anytest host` watches its own stages, but nobody else watches QEMU or a relay. */
static int check_frozen(struct host_connection *host, struct error *err)
{
    struct process *process = &host->process;
    int rc = host->launcher->shares_machine
                 ? frozen_check(&process->watch, process->pid, "`anytest host`", err)
                 : frozen_check_family(&process->watch, process->pid, "its launcher", err);

    if (rc)
        error_prefix(err, "host %s", host->name);
    return rc;
}

static int check_alive(struct host_connection *host, uint64_t now_ns, bool in_traffic,
                       struct error *err)
{
    uint64_t limit_ns =
        host->heard_ns ? max_u64(host->silence_ns, in_traffic ? 0 : BUSY_NS) : host->timeout_ns;
    const char *limit = UNITS_TEXT(UNITS_TIME, limit_ns);

    if (silent_for_ns(host, now_ns) <= limit_ns)
        return check_frozen(host, err);

    if (host->heard_ns)
        error_format(err, "it has dropped out: nothing came from it for %s%s", limit,
                     in_traffic ? " (launch.silence)" : "");
    else
        error_format(err, "cannot reach it: no answer within %s (launch.timeout)", limit);
    blame(host, err);
    return -ETIMEDOUT;
}

/* Called while a request is too large for the pipe, and the host does not read. */
static int keep_sending(void *host, struct error *err)
{
    if (signals_overdue(STOP_DRAIN))
        return error_set(err, -EINTR, "interrupted");
    return check_alive(host, monotonic_ns(), false, err);
}

int connection_open(struct host_connection *host, const struct launch_site *site,
                    const struct host_conf *conf, const char *pipeline_name, struct error *err)
{
    int input[2] = { -1, -1 }, output[2] = { -1, -1 };

    *host = (struct host_connection){
        .launcher = launcher_of(conf),
        .log_fd = log_open(site->folder, conf->name, "host", err),
        .away = host_is_away(conf),
        .download = { .folder = site->folder, .host = host->name },
        .timeout_ns = remote_timeout_ns(&site->config->testbed.launch, conf),
        .silence_ns = site->config->testbed.launch.silence_ns,
    };
    memcpy(host->name, conf->name, sizeof(host->name));
    int rc = host->log_fd < 0 ? host->log_fd : runtime_locate(pipeline_name, &host->runtime, err);

    if (!rc && (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC)))
        rc = error_set(err, -EMFILE, "cannot make a pipe: %s", strerror(errno));
    if (!rc)
        rc = start_host(site, conf, (int[]){ input[0], output[1], host->log_fd }, &host->process,
                        err);
    close_fd(&input[0]);
    close_fd(&output[1]);
    host->channel =
        (struct jsonl){ output[0], input[1], .keep_waiting = keep_sending, .context = host };
    if (!rc && host->launcher->wait_notice)
        progress_notice("%s", host->launcher->wait_notice);
    return rc;
}

static void show_notices(const struct host_connection *host, const json_t *notices)
{
    json_t *notice;
    size_t i;

    json_array_foreach (notices, i, notice)
        if (json_is_string(notice))
            progress_notice("host %s: %s", host->name, json_string_value(notice));
}

static int take_upload(struct host_connection *host, const struct answer *message,
                       struct error *err)
{
    int rc = download_take(&host->download, message, err);

    if (message->op != OP_ALIVE)
        host->awaited_ns = awake_ns(); /* the wait for its answer begins anew */
    if (host->download.complete)
        request_send(&host->channel, &(struct request){ .op = OP_FORGET }, &(struct error){ "" });
    return rc ? error_set(err, -EREMOTEIO, "host %s: %s", host->name, err->text) : 0;
}

/* As answer_receive(), but it stores uploads, and passes over what a login script prints. */
static int receive(struct host_connection *host, struct answer *answer, struct error *err)
{
    if (!host->away)
        return answer_receive(&host->channel, 0, answer, err);
    for (uint64_t end_ns = monotonic_ns() + TURN_NS; monotonic_ns() < end_ns;) {
        size_t partial_bytes = host->channel.scanned;
        int rc = answer_receive(&host->channel, 0, answer, err);

        host->output_closed = rc == -EPIPE;
        if (rc == -EBADMSG && !host->heard_ns)
            continue;
        if (!rc || (host->heard_ns && host->channel.scanned > partial_bytes))
            host->heard_ns = monotonic_ns();
        if (rc || answer->op < OP_FOLDER || (rc = take_upload(host, answer, err)))
            return rc;
    }
    return -EAGAIN;
}

static int take_answers(struct host_connection *host, struct error *err)
{
    ANSWER_SCOPED struct answer answer = { 0 };
    int rc;

    while (!(rc = receive(host, &answer, err))) {
        if (answer.error)
            return error_set(err, -EREMOTEIO, "host %s: %s", host->name, answer.error);
        host->started = true;
        show_notices(host, answer.notices);
        if (host->unanswered && !--host->unanswered && host->awaited) {
            host->answered_ns = monotonic_ns();
            host->awaited = false;
            host->answer = answer;
            answer = (struct answer){ 0 };
        }
    }
    if (rc == -EREMOTEIO)
        return rc;
    return rc == -EAGAIN ? 0 : explain_loss(host, err);
}

int connection_poll(struct host_connection *host, bool in_traffic, struct error *err)
{
    uint64_t now_ns = monotonic_ns(); /* first, so that our own suspension is not its silence */
    int rc = take_answers(host, err);

    return rc ? rc : check_alive(host, now_ns, in_traffic, err);
}

static int send_request(struct host_connection *host, const struct request *request,
                        struct error *err)
{
    struct error last_words;

    host->unanswered++;
    host->renewed_ns = monotonic_ns();
    int rc = request_send(&host->channel, request, err);

    if (rc != -EPIPE)
        return rc;
    rc = take_answers(host, &last_words);
    return rc ? error_set(err, rc, "%s", last_words.text) : explain_loss(host, err);
}

int connection_ask(struct host_connection *host, const struct request *request, struct error *err)
{
    answer_free(&host->answer);
    host->awaited = true;
    host->asked_ns = monotonic_ns();
    host->awaited_ns = awake_ns();
    return send_request(host, request, err);
}

int connection_renew_lease(struct host_connection *host, struct error *err)
{
    return host->unanswered ? 0 : send_request(host, &(struct request){ .op = OP_STATUS }, err);
}

void connection_quit(struct host_connection *host)
{
    if (process_ended(&host->process))
        return;
    frozen_thaw(host->process.pid);
    /* Hosts that are cut off together fall silent at nearly the same time. */
    if (host->away &&
        (!host->heard_ns || silent_for_ns(host, monotonic_ns()) > host->silence_ns / 4 * 3)) {
        host->lost_ns = monotonic_ns();
        process_signal(&host->process, SIGTERM);
        return;
    }
    request_send(&host->channel, &(struct request){ .op = OP_QUIT }, &(struct error){ "" });
    /* Until its host is up, the lab's script reads nothing. */
    if (!host->started && host->launcher->lab_verb)
        kill(-host->process.pid, SIGTERM);
}

bool connection_has_ended(struct host_connection *host)
{
    bool ended = process_ended(&host->process); /* first, so that nothing stays unread */
    uint64_t heard_ns = host->heard_ns;
    ANSWER_SCOPED struct answer answer = { 0 };

    frozen_thaw(host->process.pid);
    while (host->channel.in_fd >= 0 && !receive(host, &answer, &(struct error){ "" }))
        show_notices(host, answer.notices);
    if (host->lost_ns && monotonic_ns() - host->lost_ns > DYING_NS / 4)
        return true;
    return ended && host->heard_ns == heard_ns;
}

void connection_close(struct host_connection *host)
{
    bool was_launched = host->process.pid;

    close_fd(&host->channel.out_fd);
    process_finish(&host->process);
    /* In case `anytest host` was killed before it could clear up. */
    if (was_launched && host->launcher->shares_machine) {
        json_auto_t *notices = json_array();

        restore_after_crashes(&host->runtime, true, notices);
        show_notices(host, notices);
        runtime_remove(&host->runtime);
    }
    close_fd(&host->channel.in_fd);
    close_fd(&host->log_fd);
    download_close(&host->download, host->started);
    jsonl_close(&host->channel);
    answer_free(&host->answer);
}
