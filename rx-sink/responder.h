/* The emulated end that answers a flow's requests, by the RC rules. Pure. */
#pragma once

#include "common/plan/tamper.h"
#include "common/shm/lane_event.h"

struct responder {
    uint64_t expected;   /* the next PSN, counted from the flow's first */
    uint64_t ack_due_ns; /* of a coalesced ACK, or TIME_NEVER */
    uint32_t msn;
    uint32_t receives; /* SENDs that it still accepts, or CONFIG_ANY */
    uint32_t owed;     /* AckReqs not yet answered */
    bool silent;       /* it has sent a NAK, and waits for the PSN that it named */
};

#define RESPONDER_REPLIES_MAX 2

struct responder responder_new(const struct flow_conf *conf);

/* Writes the replies, all but their time and port, and returns how many. */
uint32_t responder_take(struct responder *responder, const struct flow_conf *conf,
                        uint32_t mtu_bytes, const struct rc_packet *packet, uint64_t time_ns,
                        struct lane_event replies[RESPONDER_REPLIES_MAX]);

/* responder_take() for the expected packet, from the middle of its message and with no AckReq. */
static inline void responder_take_plain(struct responder *responder)
{
    responder->silent = false;
    responder->expected++;
}

/* Acknowledges all that has arrived in order. */
void responder_ack(struct responder *responder, uint32_t flow, struct lane_event *out);
