#include "common/util/jsonl.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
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
    free(channel->buffer);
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
    char *text = message ? json_dumps(message, JSON_COMPACT) : NULL;

    json_decref(message);
    if (!text)
        return error_set(err, -ENOMEM, "cannot encode a control message");

    size_t length = strlen(text);

    text[length] = '\n';
    int rc = write_all(channel, text, length + 1, err);

    free(text);
    return rc;
}

static int take_line(struct jsonl *channel, json_t **message, struct error *err)
{
    size_t unscanned = channel->used - channel->scanned;
    char *end = unscanned ? memchr(channel->buffer + channel->scanned, '\n', unscanned) : NULL;
    json_error_t problem;

    if (!end) {
        channel->scanned = channel->used;
        return -EAGAIN;
    }
    size_t length = (size_t)(end - channel->buffer) + 1;

    *message = json_loadb(channel->buffer, length, 0, &problem);
    channel->used -= length;
    channel->scanned = 0;
    memmove(channel->buffer, end + 1, channel->used);
    return *message ? 0 : error_set(err, -EBADMSG, "bad control message: %s", problem.text);
}

static int fill(struct jsonl *channel, int timeout_ms, struct error *err)
{
    if (poll(&(struct pollfd){ .fd = channel->in_fd, .events = POLLIN }, 1, timeout_ms) <= 0)
        return error_set(err, -EAGAIN, "no answer in time");
    if (channel->size - channel->used < READ_BYTES) {
        size_t size = 2 * channel->size + READ_BYTES;
        char *grown = size <= LINE_BYTES_MAX ? realloc(channel->buffer, size) : NULL;

        if (!grown)
            return error_set(err, -ENOMEM, "a control message is too long");
        channel->buffer = grown;
        channel->size = size;
    }
    ssize_t got = read(channel->in_fd, channel->buffer + channel->used, READ_BYTES);

    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return error_set(err, -EAGAIN, "no answer in time");
    if (got <= 0)
        return error_set(err, -EPIPE, "the control connection closed");
    channel->used += (size_t)got;
    return 0;
}

int jsonl_receive(struct jsonl *channel, int timeout_ms, json_t **message, struct error *err)
{
    uint64_t begun_ns = monotonic_ns();
    int rc;

    while ((rc = take_line(channel, message, err)) == -EAGAIN) {
        uint64_t spent_ms = (monotonic_ns() - begun_ns) / NS_PER_MS;
        int left_ms = -1;

        if (timeout_ms >= 0)
            left_ms = timeout_ms - (int)min_u64(spent_ms, (uint64_t)timeout_ms);
        rc = fill(channel, left_ms, err);
        if (rc)
            break;
    }
    return rc;
}
