#include "primary/orchestrator/agent/perftest/tcp.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "primary/orchestrator/system/process.h"

#define TICK_MS 20
#define REDIAL_NS (100 * NS_PER_MS)
#define BACKLOG 16
#define V4_OFFSET 12

static struct sockaddr_in socket_address(const struct roce_ip *ip, uint16_t port)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(port) };

    memcpy(&address.sin_addr, ip->bytes + V4_OFFSET, sizeof(address.sin_addr));
    return address;
}

static int open_bound(const struct tcp_link *link, uint16_t port, struct error *err)
{
    struct sockaddr_in address = socket_address(&link->ours, port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), on = 1;
    char text[ROCE_IP_TEXT_MAX];

    if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) &&
        !setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) &&
        !bind(fd, (struct sockaddr *)&address, sizeof(address)) && (!port || !listen(fd, BACKLOG)))
        return fd;
    int cause = errno;

    close_fd(&fd);
    return error_set(err, -EIO, "cannot use %s, port %u: %s; %s", roce_ip_format(&link->ours, text),
                     link->port, strerror(cause),
                     cause == EADDRINUSE
                         ? "choose another perftest.port"
                         : "perftest.address must be an address of the tester's host");
}

/* What is there already counts even after the deadline. */
static int await(const struct tcp_link *link, int fd, short events, uint64_t deadline_ns,
                 struct error *err)
{
    for (;;) {
        int rc = link->keep_waiting(link->context, err);

        if (poll(&(struct pollfd){ .fd = fd, .events = events }, 1, rc ? 0 : TICK_MS) > 0 &&
            (!rc || rc == -ECHILD))
            return 0;
        if (rc)
            return rc;
        if (monotonic_ns() >= deadline_ns)
            return error_set(err, -ETIMEDOUT, "no answer");
    }
}

int tcp_listen(struct tcp_link *link, struct error *err)
{
    int fd = open_bound(link, link->port, err);

    link->listen_fd = fd < 0 ? -1 : fd;
    return fd < 0 ? fd : 0;
}

int tcp_accept(struct tcp_link *link, uint64_t deadline_ns, struct error *err)
{
    int rc;

    while (!(rc = await(link, link->listen_fd, POLLIN, deadline_ns, err))) {
        struct sockaddr_in from = { 0 };
        socklen_t size = sizeof(from);
        struct roce_ip ip = link->peer;

        link->fd =
            accept4(link->listen_fd, (struct sockaddr *)&from, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
        memcpy(ip.bytes + V4_OFFSET, &from.sin_addr, sizeof(from.sin_addr));
        if (link->fd >= 0 && roce_ip_equal(&ip, &link->peer)) {
            close_fd(&link->listen_fd);
            return 0;
        }
        if (link->fd >= 0) {
            link->refused_count++;
            link->refused = ip;
        }
        close_fd(&link->fd);
        if (monotonic_ns() >= deadline_ns)
            return error_set(err, -ETIMEDOUT, "no answer");
    }
    return rc;
}

/* -EAGAIN: it may yet be started. */
static int dial(struct tcp_link *link, uint64_t deadline_ns, struct error *err)
{
    struct sockaddr_in address = socket_address(&link->peer, link->port);
    int rc = open_bound(link, 0, err), cause = 0;
    socklen_t size = sizeof(cause);

    if (rc < 0)
        return rc;
    link->fd = rc;
    if (connect(link->fd, (struct sockaddr *)&address, sizeof(address)) && errno != EINPROGRESS)
        cause = errno;
    else if ((rc = await(link, link->fd, POLLOUT, deadline_ns, err)))
        return rc;
    else if (getsockopt(link->fd, SOL_SOCKET, SO_ERROR, &cause, &size))
        cause = EIO;
    return cause ? error_set(err, -EAGAIN, "%s", strerror(cause)) : 0;
}

int tcp_connect(struct tcp_link *link, uint64_t deadline_ns, struct error *err)
{
    int rc;

    while ((rc = dial(link, deadline_ns, err)) == -EAGAIN) {
        close_fd(&link->fd);
        if (monotonic_ns() >= deadline_ns)
            return -ETIMEDOUT;
        sleep_ns(REDIAL_NS);
        if ((rc = link->keep_waiting(link->context, err)))
            break;
    }
    return rc;
}

int tcp_write(struct tcp_link *link, const void *bytes, size_t count, struct error *err)
{
    if (send(link->fd, bytes, count, MSG_NOSIGNAL) != (ssize_t)count)
        return error_set(err, -ECONNRESET, "it closed the connection");
    return 0;
}

int tcp_read(struct tcp_link *link, void *bytes, size_t count, uint64_t deadline_ns,
             struct error *err)
{
    size_t have = 0;
    int rc = 0;

    while (have < count && !(rc = await(link, link->fd, POLLIN, deadline_ns, err))) {
        ssize_t got = recv(link->fd, (char *)bytes + have, count - have, 0);

        if (got > 0) {
            have += (size_t)got;
        } else if (!got || (errno != EAGAIN && errno != EINTR)) {
            rc = error_set(err, -ECONNRESET, "it closed the connection");
            break;
        }
    }
    if (rc == -ETIMEDOUT)
        error_format(err, "it was silent beyond perftest.timeout");
    if (have && (rc == -ETIMEDOUT || rc == -ECONNRESET))
        error_format(err, "%s after %zu of %zu bytes", err->text, have, count);
    return rc;
}

bool tcp_is_ready(const struct tcp_link *link)
{
    return poll(&(struct pollfd){ .fd = link->fd, .events = POLLIN }, 1, 0) > 0;
}

void tcp_close(struct tcp_link *link)
{
    close_fd(&link->listen_fd);
    close_fd(&link->fd);
}
