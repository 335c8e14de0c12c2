#include "primary/server.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "primary/status.h"
#include "primary/trial.h"
#include "primary/virtual_time.h"

#define IDLE_POLL_MS 20
#define STALLED_POLL_MS 10
#define SLICE_NS (5 * NS_PER_MS)

int server_open(struct server *server, struct primary *primary, struct error *err)
{
    *server = (struct server){ .primary = primary, .trial_client = -1 };
    server->listener = runtime_listen(&primary->runtime, "control", SOCK_NONBLOCK, err);
    return server->listener < 0 ? server->listener : 0;
}

static void drop_client(struct server *server, uint32_t index)
{
    if (server->clients[index].in_fd == server->trial_client) {
        server->trial_client = -1;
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

static int dispatch(struct server *server, const struct request *request, struct answer *answer,
                    struct error *err)
{
    if (request->op == OP_STATUS)
        return status_report(server->primary, answer, err);
    if (request->op == OP_DESCRIBE) {
        status_describe(server->primary, answer);
        return 0;
    }
    if (request->op != OP_QUIT)
        return trial_obey(server->primary, request, answer, err);
    server->quit = true;
    return 0;
}

/* Only the client that loaded a trial vouches for it: an onlooker must not keep traffic alive. */
static int answer_client(struct server *server, int fd, const struct request *request,
                         struct answer *answer, struct error *err)
{
    struct primary *primary = server->primary;
    bool was_open = primary->stages.trial_open;

    if (fd == server->trial_client)
        renew_lease(primary->control);
    int rc = dispatch(server, request, answer, err);

    if (primary->stages.trial_open && !was_open)
        server->trial_client = fd;
    if (fd != server->trial_client)
        return rc;
    renew_lease(primary->control);
    if (was_open || primary->stages.trial_open) {
        answer->disturbed = trial_disturbers(primary);
        link_watch_tell(primary->link_watch, answer->facts);
    }
    return rc;
}

/* Returns false when the client has left. */
static bool serve_client(struct server *server, struct jsonl *client)
{
    REQUEST_SCOPED struct request request = { 0 };
    struct error err;
    int rc;

    while (!(rc = request_receive(client, 0, &request, &err))) {
        ANSWER_SCOPED struct answer answer = { request.op, .facts = json_object() };

        if (answer_client(server, client->in_fd, &request, &answer, &err))
            answer.error = err.text;
        if (answer_send(client, &answer, &err))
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
