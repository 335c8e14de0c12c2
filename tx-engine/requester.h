/* The emulated end that sends a flow's requests: window, timers, go-back-N. Pure. */
#pragma once

#include "common/plan/plan.h"

/* A packet's place in its message. The one packet of a short message is PLACE_FIRST. */
enum packet_place {
    PLACE_FIRST,
    PLACE_MIDDLE,
    PLACE_LAST,
    PLACES
};

enum requester_state {
    REQUESTER_ACTIVE,
    REQUESTER_RNR_WAIT,
    REQUESTER_FAILED
};

/* One cache line. PSNs count from the flow's first, and do not wrap. */
struct requester {
    uint64_t next;
    uint64_t limit;       /* `next` must stay below it */
    uint64_t acked;       /* all below it are */
    uint64_t asked;       /* an answer is due for all below it */
    uint64_t sent;        /* the highest `next` before a rewind */
    uint64_t deadline_ns; /* of the ACK timeout or the RNR wait, or TIME_NEVER */
    uint32_t first_psn;
    /* The low bits of values of `next`, so that a plain packet changes nothing else: */
    uint32_t message_start;
    uint32_t unasked_from; /* after the last AckReq */
    uint16_t plain_end;    /* see requester_is_plain() */
    uint8_t retries;       /* used since the last progress */
    uint8_t state : 2;
    bool rewound : 1; /* for a missing READ response, which is not asked for twice */
    bool queued : 1;  /* by its stream */
};

struct request_packet {
    uint64_t seq;
    uint32_t position;
    enum packet_place place;
    bool ack_req;
};

struct requester requester_new(const struct plan_group *group, uint32_t first_psn);

static inline bool requester_can_send(const struct requester *qp)
{
    return qp->next < qp->limit;
}

/* Of `next` in its message. */
static inline uint32_t requester_position(const struct requester *qp)
{
    return (uint32_t)qp->next - qp->message_start;
}

static inline enum packet_place requester_place(const struct requester *qp,
                                                uint32_t message_packets)
{
    if (!requester_position(qp))
        return PLACE_FIRST;
    return requester_position(qp) + 1 == message_packets ? PLACE_LAST : PLACE_MIDDLE;
}

/*
 * True only if the next packet is in the middle of its message, needs no AckReq and has a
 * successor. To take such a packet is to add 1 to `next`.
 */
static inline bool requester_is_plain(const struct requester *qp)
{
    return (uint16_t)qp->next != qp->plain_end;
}

/* The next packet of a WRITE or SEND, plain or not. Returns whether it has AckReq. */
bool requester_take_any(struct requester *qp, const struct plan_group *group, uint64_t now_ns);

static inline struct request_packet requester_take(struct requester *qp,
                                                   const struct plan_group *group, uint64_t now_ns)
{
    struct request_packet request = { qp->next, requester_position(qp), PLACE_MIDDLE, false };

    if (requester_is_plain(qp)) {
        qp->next++;
        return request;
    }
    request.place = requester_place(qp, group->message_packets);
    request.ack_req = requester_take_any(qp, group, now_ns);
    return request;
}

/* The next READ request, for the rest of its message. */
struct request_packet requester_take_read(struct requester *qp, const struct plan_group *group,
                                          uint64_t now_ns);

/* An ACK, NAK or RNR NAK. */
void requester_on_ack(struct requester *qp, const struct plan_group *group, uint32_t psn,
                      uint8_t syndrome, uint64_t now_ns);

void requester_on_read_data(struct requester *qp, const struct plan_group *group, uint32_t psn,
                            uint64_t now_ns);

/* At deadline_ns. Returns true for an ACK timeout, false for the end of an RNR wait. */
bool requester_on_deadline(struct requester *qp, const struct plan_group *group);

/* For a spread flow's path that is down: back to the oldest packet, with no timer running. */
void requester_rewind(struct requester *qp, const struct plan_group *group);

/* It may send no PSN from `limit` on, until the next of the calls above. */
void requester_cap(struct requester *qp, const struct plan_group *group, uint64_t limit);
