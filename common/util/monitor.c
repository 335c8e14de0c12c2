#include "common/util/monitor.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define ANSWER_MS 5000
#define START_MS 60000
#define RETRY_US 20000

static int ask_once(const struct runtime *runtime, json_t *request, json_t **answer,
                    struct error *err)
{
    struct sockaddr_un address = runtime_address(runtime, "monitor");
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct jsonl channel = jsonl_open(fd, fd);
    g_autofree char *text = json_dumps(request, JSON_COMPACT);
    int rc = -EPIPE;

    if (connect(fd, (struct sockaddr *)&address, sizeof(address)))
        rc = errno == ENOENT ? -ENOENT : -EPIPE;
    else if (text && send(fd, text, strlen(text), MSG_NOSIGNAL) > 0 &&
             send(fd, "\n", 1, MSG_NOSIGNAL) > 0)
        rc = jsonl_receive(&channel, ANSWER_MS, answer, err);

    jsonl_close(&channel);
    if (fd >= 0)
        close(fd);
    return rc;
}

/* A primary holds its lock before it listens, and after. */
int monitor_ask(const struct runtime *runtime, json_t *request, json_t **answer, struct error *err)
{
    uint64_t begun_ns = monotonic_ns();
    int rc;

    while (((rc = ask_once(runtime, request, answer, err)) == -EPIPE || rc == -ENOENT) &&
           runtime_is_locked(runtime, "primary") &&
           monotonic_ns() < begun_ns + (rc == -ENOENT ? START_MS : ANSWER_MS) * NS_PER_MS)
        usleep(RETRY_US);
    json_decref(request);
    if (!rc)
        return 0;
    if (!runtime_is_locked(runtime, "primary"))
        return error_set(err, -ENOENT, "pipeline %s has ended", runtime->name);
    return error_set(err, -ETIMEDOUT, "the primary of %s does not answer", runtime->name);
}
