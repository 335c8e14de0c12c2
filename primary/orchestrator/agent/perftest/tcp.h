/* One TCP connection over IPv4, on which every wait has a deadline and can be interrupted. */
#pragma once

#include <stddef.h>

#include "common/roce/address.h"
#include "common/util/error.h"

struct tcp_link {
    int listen_fd, fd; /* or -1 */
    struct roce_ip ours, peer;
    uint16_t port; /* the server's */
    /* Asked during every wait, which a negative errno ends; -ECHILD only once nothing is left. */
    int (*keep_waiting)(void *context, struct error *err);
    void *context;
    unsigned refused_count; /* connections that were turned away */
    struct roce_ip refused; /* the latest */
};

int tcp_listen(struct tcp_link *link, struct error *err);

/* Takes the peer alone, and then listens no more. Both give -ETIMEDOUT, with the last obstacle. */
int tcp_accept(struct tcp_link *link, uint64_t deadline_ns, struct error *err);
int tcp_connect(struct tcp_link *link, uint64_t deadline_ns, struct error *err);

/* In one segment, because perftest fails on a short read. */
int tcp_write(struct tcp_link *link, const void *bytes, size_t count, struct error *err);

/* All of them, however they were split. -ETIMEDOUT, or -ECONNRESET if the peer closed. */
int tcp_read(struct tcp_link *link, void *bytes, size_t count, uint64_t deadline_ns,
             struct error *err);

/* Whether the peer has written or closed. */
bool tcp_is_ready(const struct tcp_link *link);

void tcp_close(struct tcp_link *link);
