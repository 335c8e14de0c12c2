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
    uint32_t position; /* of `next` in its message */
    uint32_t unasked;  /* packets since the last AckReq */
    uint8_t state;
    uint8_t retries; /* used since the last progress */
    bool rewound;    /* for a missing READ response, which is not asked for twice */
    bool queued;     /* by its stream */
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

/* Starts the ACK timer if it is not running. */
void requester_await_answer(struct requester *qp, const struct plan_group *group, uint64_t now_ns);

/* The next packet of a WRITE or SEND. */
static inline struct request_packet requester_take(struct requester *qp,
                                                   const struct plan_group *group, uint64_t now_ns)
{
    struct request_packet request = { qp->next++, qp->position++, PLACE_MIDDLE, false };
    bool last = qp->position == group->message_packets;

    if (last) {
        qp->position = 0;
        request.place = PLACE_LAST;
    }
    if (!request.position)
        request.place = PLACE_FIRST;
    if (++qp->unasked >= group->conf.ack_every || last || qp->next == qp->limit) {
        request.ack_req = true;
        qp->unasked = 0;
        requester_await_answer(qp, group, now_ns);
    }
    return request;
}

/* Whether the next packet is in the middle of its message, needs no AckReq and has a successor. */
static inline bool requester_is_plain(const struct requester *qp, uint32_t message_packets,
                                      uint32_t ack_every)
{
    return qp->position && qp->position + 1 < message_packets && qp->unasked + 1 < ack_every &&
           qp->next + 1 < qp->limit;
}

/* requester_take() for such a packet. */
static inline void requester_take_plain(struct requester *qp)
{
    qp->position++;
    qp->unasked++;
    qp->next++;
}

static inline enum packet_place requester_place(const struct requester *qp,
                                                uint32_t message_packets)
{
    if (!qp->position)
        return PLACE_FIRST;
    return qp->position + 1 == message_packets ? PLACE_LAST : PLACE_MIDDLE;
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
