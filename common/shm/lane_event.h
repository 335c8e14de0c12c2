/* What rx tells its lane's tx: by value, in order of time. */
#pragma once

#include <assert.h>

#include "common/roce/neighbour.h"

enum lane_event_kind {
    /* For the emulated requester: */
    EVENT_ACKED,     /* an ACK, NAK or RNR NAK arrived */
    EVENT_READ_DATA, /* a READ response arrived */
    /* From the emulated responder: */
    EVENT_REPLY, /* send an ACK, NAK or RNR NAK */
    EVENT_CNP,
    EVENT_SERVE_READ,
    EVENT_FIRST_PACKET, /* of a flow, for a rule that counts from it; `seq` is when it came */
    EVENT_NEIGHBOUR,    /* answer ARP or a neighbour solicitation */
};

struct lane_event {
    uint64_t time_ns; /* it acts no earlier */
    uint8_t kind;
    uint8_t port;
    bool injected; /* by a rule */
    union {
        struct {
            uint64_t seq; /* from the responder: PSNs since the flow's first */
            uint32_t psn; /* for the requester */
            uint32_t flow, msn;
            uint32_t bytes; /* to serve */
            uint8_t syndrome;
            bool replay; /* the READ was asked for before */
        };
        struct neighbour_query query;
    };
};
static_assert(sizeof(struct lane_event) == 64, "bump SHM_VERSION");
