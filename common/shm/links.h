/* Which of a host's ports have a link, and the log of what changed on them and behind them. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "common/config/testbed.h"

#define LINK_LOG_ENTRIES 256U
#define LINK_NO_TRIAL UINT32_MAX

enum link_change_kind {
    CHANGE_LINK_DOWN,
    CHANGE_LINK_UP,
    /* Of spread flows, between one port and one peer address: */
    CHANGE_PEER_DOWN,
    CHANGE_PEER_UP,
    CHANGE_QP_FAILED,
    CHANGE_NONE_LEFT, /* a flow has messages to send and no path; `port` and `peer` are its first */
};

struct link_change {
    uint64_t time_ns, start_ns; /* the latter of its trial */
    uint32_t trial;             /* or LINK_NO_TRIAL */
    uint8_t kind, port;
    struct roce_ip peer;
};

/* It has one writer, who overwrites the oldest entry and never waits. */
struct link_log {
    alignas(64) _Atomic uint32_t count;
    struct link_change entries[LINK_LOG_ENTRIES];
};

struct links {
    /* Writer: the primary. */
    alignas(64) _Atomic uint32_t down;           /* a bit for each port */
    uint32_t interfaces[HOST_PORTS_MAX];         /* the kernel's index of each, or 0 */
    uint8_t distance[LANES_MAX][HOST_PORTS_MAX]; /* NUMA; set before PHASE_LOAD */
    _Atomic uint64_t downs[HOST_PORTS_MAX];

    struct link_log logs[1 + LANES_MAX]; /* the primary's, then those of each lane's tx */
};

static inline void link_log_add(struct link_log *log, struct link_change change)
{
    log->entries[log->count % LINK_LOG_ENTRIES] = change;
    log->count++; /* releases the entry to whoever reads the count */
}

/* Asks the kernel, which is slow: the bits of the ports whose interface has no carrier. */
uint32_t links_ask_kernel(const struct links *links, uint32_t port_count);

/* Whether a port that refuses frames has no link, even if the primary has yet to hear of it. */
bool links_lack(const struct links *links, uint32_t port);
