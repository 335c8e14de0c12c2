/* Learns of real ports' links: from the kernel where a port has an interface, else from DPDK. */
#pragma once

#include "common/shm/control.h"

struct carrier {
    /* Set these before carrier_open(). The listener hears of a link whether or not it changed. */
    struct control *control;
    void (*listener)(void *context, uint32_t port, bool up);
    void *context;

    struct mnl_socket *netlink; /* NULL if no port has an interface */
    uint32_t polled;            /* a bit for each port that only DPDK knows */
    uint64_t polled_ns;
};

/* Fills links.interfaces. */
int carrier_open(struct carrier *carrier, const struct host_conf *host, struct error *err);

/* Passes on the kernel's messages in order, so that a short flap is not missed. */
void carrier_listen(struct carrier *carrier);

/* The same, and then asks about every port, since the kernel may delay a message by a second. */
void carrier_ask_all(struct carrier *carrier);
