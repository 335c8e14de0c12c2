/* One TCP connection over IPv4, on which every wait has a deadline and can be interrupted. */
#pragma once

#include <stddef.h>

#include "common/roce/address.h"
#include "common/util/error.h"

struct line {
    int listen_fd, fd; /* or -1 */
    struct roce_ip ours, peer;
    uint16_t port; /* the server's */
    /* Asked during every wait, which a negative errno ends; -ECHILD only once nothing is left. */
    int (*keep_waiting)(void *context, struct error *err);
    void *context;
    unsigned strangers;      /* connections that were turned away */
    struct roce_ip stranger; /* the latest */
};

int line_listen(struct line *line, struct error *err);

/* Takes the peer alone, and then listens no more. Both give -ETIMEDOUT, with the last obstacle. */
int line_accept(struct line *line, uint64_t deadline_ns, struct error *err);
int line_connect(struct line *line, uint64_t deadline_ns, struct error *err);

/* In one segment, because perftest fails on a short read. */
int line_write(struct line *line, const void *bytes, size_t count, struct error *err);

/* All of them, however they were split. -ETIMEDOUT, or -ECONNRESET if the peer closed. */
int line_read(struct line *line, void *bytes, size_t count, uint64_t deadline_ns,
              struct error *err);

/* Whether the peer has written or closed. */
bool line_is_ready(const struct line *line);

void line_close(struct line *line);
