#include "common/util/jsonl.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "common/util/base.h"

#define TICK_MS 20
#define READ_BYTES ((size_t)65536)
#define LINE_BYTES_MAX ((size_t)256 << 20)

struct jsonl jsonl_open(int in_fd, int out_fd)
{
    return (struct jsonl){ .in_fd = in_fd, .out_fd = out_fd };
}

void jsonl_close(struct jsonl *channel)
{
    if (channel->unread)
        g_string_free(channel->unread, TRUE);
    *channel = jsonl_open(-1, -1);
}

/* Where poll() has found room, PIPE_BUF bytes can be written without blocking. */
static int write_all(struct jsonl *channel, const char *bytes, size_t count, struct error *err)
{
    struct pollfd out = { .fd = channel->out_fd, .events = POLLOUT };
    size_t most = channel->keep_waiting ? PIPE_BUF : SIZE_MAX;
    int rc = 0;

    while (count && !rc) {
        if (out.fd >= 0 && poll(&out, 1, TICK_MS) <= 0) {
            rc = channel->keep_waiting ? channel->keep_waiting(channel->context, err) : 0;
            continue;
        }
        ssize_t written = write(out.fd, bytes, min_u64(count, most));

        if (written >= 0) {
            bytes += written;
            count -= (size_t)written;
        } else if (errno != EAGAIN && errno != EINTR) {
            rc = -errno;
            error_format(err, "cannot send a control message: %s", strerror(-rc));
        }
    }
    return rc;
}

int jsonl_send(struct jsonl *channel, json_t *message, struct error *err)
{
    g_autofree char *text = json_dumps(message, JSON_COMPACT);

    json_decref(message);
    if (!text)
        return error_set(err, -EILSEQ, "cannot encode a control message");
    size_t length = strlen(text);

    text[length] = '\n';
    return write_all(channel, text, length + 1, err);
}

static int read_more(struct jsonl *channel, int timeout_ms, struct error *err)
{
    char bytes[READ_BYTES];

    channel->scanned = channel->unread->len;
    if (channel->unread->len > LINE_BYTES_MAX)
        return error_set(err, -ENOMEM, "a control message is too long");
    if (poll(&(struct pollfd){ .fd = channel->in_fd, .events = POLLIN }, 1, timeout_ms) <= 0)
        return error_set(err, -EAGAIN, "no answer in time");
    ssize_t got = read(channel->in_fd, bytes, sizeof(bytes));

    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return error_set(err, -EAGAIN, "no answer in time");
    if (got <= 0)
        return error_set(err, -EPIPE, "the control connection closed");
    g_string_append_len(channel->unread, bytes, got);
    return 0;
}

int jsonl_receive(struct jsonl *channel, int timeout_ms, json_t **message, struct error *err)
{
    uint64_t begun_ns = monotonic_ns();
    GString *unread = channel->unread = channel->unread ? channel->unread : g_string_new(NULL);
    json_error_t problem;
    const char *end;

    while (!(end = memchr(unread->str + channel->scanned, '\n', unread->len - channel->scanned))) {
        uint64_t spent_ms = min_u64((monotonic_ns() - begun_ns) / NS_PER_MS, (uint64_t)timeout_ms);
        int rc = read_more(channel, timeout_ms - (int)spent_ms, err);

        if (rc)
            return rc;
    }
    *message = json_loadb(unread->str, (size_t)(end - unread->str), 0, &problem);
    g_string_erase(unread, 0, end + 1 - unread->str);
    channel->scanned = 0;
    return *message ? 0 : error_set(err, -EBADMSG, "bad control message: %s", problem.text);
}
