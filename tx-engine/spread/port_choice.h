/* Which port a spread flow's next message leaves by, or which peer address it goes to. Pure. */
#pragma once

#include "common/config/testbed.h"

/* What a lane remembers of a set of ports. */
struct port_loads {
    uint64_t link_bps;
    double memory_ps; /* a message counts as load for about so long */
    uint64_t at_ps;   /* when `bps` was brought up to date */
    uint64_t turn;
    double bps[HOST_PORTS_MAX];
    uint64_t turns[HOST_PORTS_MAX]; /* when each was last chosen */
};

struct port_offer {
    bool open;         /* it is up, and has room for the message */
    uint8_t distance;  /* NUMA, from the sender */
    double pinned_bps; /* what other flows put on it */
};

struct port_loads port_loads_new(uint64_t link_bps, uint64_t largest_message_bytes);

/* Lets the load fade until then. */
void port_loads_age(struct port_loads *loads, uint64_t now_ps);

void port_loads_add(struct port_loads *loads, uint32_t port, uint64_t message_bytes);

/* A port that joins is taken to be as busy as the busiest, so that it gets its turn and no more. */
void port_loads_join(struct port_loads *loads, uint32_t port);

/*
 * The nearest open port, where all within `numa_range` of it are as near; among those the one with
 * the most free capacity; among equals the one that has waited longest. A port with nothing free
 * yields to any that has some. Returns -1 if none is open.
 */
int port_choose(const struct port_loads *loads, const struct port_offer offers[HOST_PORTS_MAX],
                uint32_t numa_range);
