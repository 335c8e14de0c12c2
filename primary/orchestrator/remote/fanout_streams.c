#include "primary/orchestrator/remote/fanout_streams.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/config/encoding.h"
#include "common/protocol/probe.h"
#include "common/util/array.h"
#include "common/util/list.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define TICK_MS 20
#define LINE_MAX_BYTES 65536
#define GRACE_NS NS_PER_S  /* to obey SIGTERM, after launch.silence to end by itself */
#define LOGIN_TOLD_APART 4 /* a shorter one may be part of any word */
#define SRUN_FAILED "failed on node "

struct fanout_stream *stream_start(struct fanout *fanout, GPtrArray *hosts, const char *const *argv,
                                   struct error *err)
{
    struct fanout_stream *stream = g_new(struct fanout_stream, 1);
    int ends[2];

    *stream = (struct fanout_stream){
        .fd = -1, .in = g_string_new(NULL), .out = g_string_new(NULL), .hosts = hosts
    };
    g_ptr_array_add(fanout->streams, stream);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return error_set(err, NULL, "cannot start %s: %s; raise `ulimit -n`, or use Slurm", argv[0],
                         strerror(errno));
    struct process_spec spec = {
        argv, { ends[1], ends[1], ends[1] }, .own_session = true, .cleans_up = true
    };
    int rc = process_spawn(&spec, &stream->process, err);

    close(ends[1]);
    stream->fd = ends[0];
    if (rc)
        return NULL;
    epoll_ctl(fanout->epoll_fd, EPOLL_CTL_ADD, stream->fd,
              &(struct epoll_event){ EPOLLIN, { stream } });
    stream->nodes = hosts->len > 1 ? g_hash_table_new(g_str_hash, g_str_equal) : NULL;
    EACH_IN (struct fanout_member, member, hosts) {
        *member = (struct fanout_member){ stream, member->node, .awaited = true };
        if (stream->nodes)
            g_hash_table_insert(stream->nodes, (void *)member->node, member);
    }
    fanout->awaited += hosts->len;
    return stream;
}

static void stop_waiting(struct fanout *fanout, struct fanout_member *member)
{
    fanout->awaited -= member->awaited;
    member->awaited = false;
}

/* Without its own name, one reason serves for many hosts. */
void member_give_up(struct fanout *fanout, struct fanout_member *member, const char *problem)
{
    g_autoptr(GString) text = g_string_new(problem);

    stop_waiting(fanout, member);
    if (strlen(member->node) >= LOGIN_TOLD_APART)
        g_string_replace(text, member->node, "HOST", 0);
    encoding_clean(text->str);
    member->problem = member->problem ? member->problem : textf("%.400s", text->str);
}

static void take_exit(struct fanout *fanout, struct fanout_member *member, char *text)
{
    char *words;

    member->status = (int)strtol(text, &words, 10);
    g_strstrip(words);
    member_give_up(fanout, member,
                   textf("%s: %s", member->ready ? "it dropped out" : "it did not start",
                         *words ? words : textf("exit status %d", member->status)));
}

/* Anything but an answer comes from a launcher or a login script. */
static void take_remark(struct fanout *fanout, struct fanout_stream *stream, const char *line)
{
    const struct fanout_member *first = stream->hosts->pdata[0];
    const char *failed = strstr(line, SRUN_FAILED);

    if (!*line)
        return;
    g_free(stream->last_words);
    stream->last_words = g_strdup(line);
    dprintf(fanout->log_fd, "%s: %s\n", stream->nodes ? "all" : first->node, line);
    if (!stream->nodes || !failed)
        return;

    /* srun gives the whole step up when one node does not take its task. */
    const char *name = failed + strlen(SRUN_FAILED), *reason = strchrnul(name, ':');
    g_autofree char *node = g_strndup(name, (size_t)(reason - name));
    struct fanout_member *member = g_hash_table_lookup(stream->nodes, node);

    if (member) {
        member_give_up(fanout, member, textf("srun cannot start a task on it%s", reason));
        member->not_taken = true;
    }
}

/* Returns whether it was a host's answer. */
static bool take_line(struct fanout *fanout, struct fanout_stream *stream, char *line)
{
    char *text = g_str_has_prefix(line, "@ ") ? strchr(line + 2, ' ') : NULL;

    if (!text) {
        take_remark(fanout, stream, g_strchomp(line));
        return false;
    }
    *text++ = '\0';

    struct fanout_member *member =
        stream->nodes ? g_hash_table_lookup(stream->nodes, line + 2) : stream->hosts->pdata[0];

    if (!member || member->problem)
        return false;
    if (!strcmp(text, FANOUT_DONE) || !strcmp(text, FANOUT_READY)) {
        member->ready = true;
        stop_waiting(fanout, member);
    } else if (g_str_has_prefix(text, FANOUT_EXIT " ")) {
        take_exit(fanout, member, text + strlen(FANOUT_EXIT));
    } else {
        fanout->job.on_answer(fanout->job.context, (size_t)(member - fanout->members), text);
    }
    return true;
}

static void lose(struct fanout *fanout, struct fanout_stream *stream)
{
    stream_hang_up(stream);
    EACH_IN (struct fanout_member, member, stream->hosts) {
        member_give_up(fanout, member,
                       textf("%s: %s", member->ready ? "it dropped out" : "it cannot be reached",
                             stream->last_words ? stream->last_words : "its connection closed"));
    }
}

static bool receive(struct fanout *fanout, struct fanout_stream *stream)
{
    char bytes[LINE_MAX_BYTES], *line, *end;
    ssize_t count = recv(stream->fd, bytes, sizeof(bytes), MSG_DONTWAIT);
    bool answered = false;

    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    GString *in = count > 0 ? g_string_append_len(stream->in, bytes, count)
                            : g_string_append_c(stream->in, '\n');

    for (line = in->str; (end = memchr(line, '\n', (size_t)(in->str + in->len - line)));
         line = end + 1) {
        *end = '\0';
        answered |= take_line(fanout, stream, line);
    }
    g_string_erase(in, 0, in->len > 2 * LINE_MAX_BYTES ? -1 : line - in->str);
    if (count <= 0)
        lose(fanout, stream);
    return answered;
}

void stream_flush(struct fanout *fanout, struct fanout_stream *stream)
{
    ssize_t count = stream->fd < 0
                        ? -1
                        : send(stream->fd, stream->out->str + stream->sent,
                               stream->out->len - stream->sent, MSG_DONTWAIT | MSG_NOSIGNAL);

    stream->sent += (size_t)MAX(count, 0);
    if (stream->sent == stream->out->len || stream->fd < 0 || (count < 0 && errno != EAGAIN)) {
        g_string_truncate(stream->out, 0);
        stream->sent = 0;
    }
    if (stream->awaits_room == (stream->out->len > 0))
        return;
    stream->awaits_room = !stream->awaits_room;
    epoll_ctl(
        fanout->epoll_fd, EPOLL_CTL_MOD, stream->fd,
        &(struct epoll_event){ stream->awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN, { stream } });
}

bool streams_serve(struct fanout *fanout)
{
    struct epoll_event events[256];
    int count = epoll_wait(fanout->epoll_fd, events, ARRAY_SIZE(events), TICK_MS);
    bool answered = false;

    for (int i = 0; i < count; i++) {
        if (events[i].events & EPOLLOUT)
            stream_flush(fanout, events[i].data.ptr);
        if (events[i].events & ~(uint32_t)EPOLLOUT)
            answered |= receive(fanout, events[i].data.ptr);
    }
    progress_tick();
    return answered;
}

void stream_hang_up(struct fanout_stream *stream)
{
    close_fd(&stream->fd);
}

void streams_reap(struct fanout *fanout)
{
    for (int pass = 0; pass < 2; pass++) {
        uint64_t deadline_ns =
            monotonic_ns() +
            (pass || signals_count() ? GRACE_NS : fanout->job.config->testbed.launch.silence_ns);

        EACH_IN (struct fanout_stream, stream, fanout->streams) {
            if (stream->fd >= 0)
                continue;
            process_wait_until(&stream->process, deadline_ns);
            if (pass)
                process_finish(&stream->process);
            else
                process_signal(&stream->process, SIGTERM);
        }
    }
}

GString *fanout_order(struct fanout *fanout, size_t host)
{
    const struct fanout_member *member = &fanout->members[host];

    if (member->problem)
        return g_string_truncate(fanout->nowhere, 0);
    return g_string_append_c(
        g_string_append(member->stream->out, member->stream->nodes ? member->node : "*"), ' ');
}

void fanout_order_all(struct fanout *fanout, const char *order)
{
    EACH_IN (struct fanout_stream, stream, fanout->streams)
        g_string_append_printf(stream->out, "* %s\n", order);
}

/* The time runs from the latest answer of any host, since a large fleet takes long to answer. */
int fanout_sync(struct fanout *fanout, uint64_t work_ns, struct error *err)
{
    const struct testbed *testbed = &fanout->job.config->testbed;
    uint64_t patience_ns = work_ns + testbed->launch.silence_ns, heard_ns = awake_ns();

    fanout_order_all(fanout, "sync");
    for (size_t i = 0; i < testbed->host_count; i++)
        fanout->awaited += fanout->members[i].awaited = !fanout->members[i].problem;
    EACH_IN (struct fanout_stream, stream, fanout->streams)
        stream_flush(fanout, stream);
    while (fanout->awaited && awake_ns() - heard_ns < patience_ns) {
        if (signals_count())
            return error_set(err, -EINTR, "interrupted");
        if (streams_serve(fanout))
            heard_ns = awake_ns();
    }
    for (size_t i = 0; fanout->awaited && i < testbed->host_count; i++) {
        struct fanout_member *member = &fanout->members[i];

        if (!member->awaited)
            continue;
        member_give_up(fanout, member, "it dropped out: it fell silent (launch.silence)");
        if (!member->stream->nodes)
            stream_hang_up(member->stream);
    }
    return 0;
}

const char *fanout_problem(const struct fanout *fanout, size_t host)
{
    return fanout->members[host].problem;
}
