#include "primary/server.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/util/member.h"
#include "primary/status.h"
#include "primary/trial.h"
#include "primary/virtual_time.h"

#define IDLE_POLL_MS 20
#define STALLED_POLL_MS 10
#define SLICE_NS (5 * NS_PER_MS)

static const struct {
    const char *op;
    int (*handle)(struct primary *primary, json_t *request, json_t *answer, struct error *err);
} handlers[] = {
    { "status", status_report },  { "load", trial_load },
    { "connect", trial_connect }, { "arm", trial_arm },
    { "run", trial_run },         { "stop", trial_stop },
    { "drain", trial_drain },     { "describe", status_describe },
};

int server_open(struct server *server, struct primary *primary, struct error *err)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    *server = (struct server){ .primary = primary, .conductor = -1 };
    memcpy(address.sun_path, primary->runtime.socket, sizeof(address.sun_path));
    server->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (server->listener < 0 ||
        bind(server->listener, (struct sockaddr *)&address, sizeof(address)) ||
        listen(server->listener, SERVER_CLIENTS_MAX))
        return error_set(err, -EIO, "cannot listen on %s: %s", address.sun_path, strerror(errno));
    return 0;
}

static void drop_client(struct server *server, uint32_t index)
{
    if (server->clients[index].in_fd == server->conductor) {
        server->conductor = -1;
        orders_abandon(&server->primary->stages);
    }
    close(server->clients[index].in_fd);
    jsonl_close(&server->clients[index]);
    server->clients[index] = server->clients[--server->client_count];
}

void server_close(struct server *server)
{
    while (server->client_count)
        drop_client(server, 0);
    if (server->listener >= 0)
        close(server->listener);
}

/* Virtual time puts nothing on a wire, and must not depend on how promptly orders come. */
static void renew_lease(struct control *control)
{
    control->lease_ns =
        control->virtual_time ? TIME_NEVER : control_now_ns(control) + control->tester.lease_ns;
}

static int dispatch(struct server *server, json_t *request, json_t *answer, struct error *err)
{
    const char *op = member_text(request, "op");

    if (!strcmp(op, "quit")) {
        server->quit = true;
        return 0;
    }
    for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
        if (!strcmp(op, handlers[i].op))
            return handlers[i].handle(server->primary, request, answer, err);
    return error_set(err, -EPROTO, "unknown order \"%s\"", op);
}

/* Only the client that loaded a trial vouches for it: an onlooker must not keep traffic alive. */
static int answer_client(struct server *server, int fd, json_t *request, json_t *answer,
                         struct error *err)
{
    struct primary *primary = server->primary;
    bool was_open = primary->stages.trial_open;

    if (fd == server->conductor)
        renew_lease(primary->control);
    int rc = dispatch(server, request, answer, err);

    if (primary->stages.trial_open && !was_open)
        server->conductor = fd;
    if (fd != server->conductor)
        return rc;
    renew_lease(primary->control);
    if (was_open || primary->stages.trial_open) {
        json_object_set_new(answer, "disturbed", trial_disturbers(primary));
        link_watch_tell(primary->link_watch, answer);
    }
    return rc;
}

/* Returns false when the client has left. */
static bool serve_client(struct server *server, struct jsonl *client)
{
    struct error err = { "out of memory" };
    json_t *request;
    int rc;

    while (!(rc = jsonl_receive(client, 0, &request, &err))) {
        json_t *answer = json_object();

        rc = answer_client(server, client->in_fd, request, answer, &err);
        json_decref(request);
        json_object_set_new(answer, "ok", json_boolean(!rc));
        if (rc)
            json_object_set_new(answer, "error", json_string(err.text));
        if (jsonl_send(client, answer, &err))
            return false;
    }
    return rc == -EAGAIN;
}

static void serve_sockets(struct server *server, int timeout_ms)
{
    struct pollfd fds[SERVER_CLIENTS_MAX + 2];
    uint32_t count = server->client_count;

    for (uint32_t i = 0; i < count; i++)
        fds[i] = (struct pollfd){ .fd = server->clients[i].in_fd, .events = POLLIN };
    fds[count] = (struct pollfd){ .fd = server->listener, .events = POLLIN };
    fds[count + 1] =
        (struct pollfd){ .fd = link_watch_fd(server->primary->link_watch), .events = POLLIN };
    if (poll(fds, count + 2, timeout_ms) <= 0)
        return;
    for (uint32_t i = count; i--;)
        if (fds[i].revents && !serve_client(server, &server->clients[i]))
            drop_client(server, i);

    int fd = fds[count].revents ? accept4(server->listener, NULL, NULL, SOCK_CLOEXEC) : -1;

    if (fd >= 0 && server->client_count < SERVER_CLIENTS_MAX)
        server->clients[server->client_count++] = jsonl_open(fd, fd);
    else if (fd >= 0)
        close(fd);
}

int server_run(struct server *server, struct error *err)
{
    struct primary *primary = server->primary;

    while (!server->quit && !stage_signalled()) {
        int timeout_ms = IDLE_POLL_MS;

        stages_check_health(&primary->stages);
        ports_tend(&primary->ports);
        if (!primary->model)
            link_watch_tend(primary->link_watch);
        if (primary->model && trial_is_running(primary)) {
            int rc = virtual_time_advance(primary, SLICE_NS, err);

            /* A stage that died in its window stops the clock until that is noticed. */
            if (rc && !primary->round_open)
                return rc;
            timeout_ms = rc ? STALLED_POLL_MS : 0;
        }
        serve_sockets(server, timeout_ms);
    }
    return 0;
}
