/*
 * Follows a connection's PSNs. A request that is just the next one is taken here, inline. All other
 * requests are left to requests.c, and the responses to connection.c.
 */
#pragma once

#include "analyzer/measures/connections/counts.h"

#define DISORDER_NS (50 * NS_PER_US) /* for so long, a latecomer explains NAKs */
#define INSTANT_NS (2 * NS_PER_US)   /* less than any round trip between two NICs */

void follow_any_request(struct connection *c, const struct source_trial *trial,
                        const struct record *record);

/* Returns whether it tells of a loss, at `nak.position`. */
bool follow_response(struct connection *c, const struct source_trial *trial,
                     const struct record *reply);

/* Takes a request that comes after an outage inside a message. */
void note_silence(struct connection *c, const struct record *record, int64_t position);

/* Takes the steps back that are in doubt for latecomers or copies. */
void settle_strays(struct connection *c);

/* The latest NAK's packet has arrived. If it was only overtaken, it no longer counts as lost. */
void settle_nak(struct connection *c, bool overtaken);

static inline void note_disorder(struct connection *c)
{
    c->disorder_top = c->top;
    c->disorder_ns = c->last_ns;
}

static inline void count_refills(struct connection *c, uint64_t packets)
{
    c->refills += packets;
    c->counts.lost += packets;
}

static inline void count_loss(struct connection *c)
{
    c->counts.lost++;
    c->counts.losses++;
}

static inline bool was_jumped(const struct connection *c, int64_t position)
{
    return position >= c->jump.first && position <= c->jump.last;
}

static inline void move_top(struct connection *c, const struct record *record, int64_t position)
{
    c->top = c->last = position;
    c->top_opcode = record->opcode;
}

/* Makes a request the highest. */
static inline void step_to(struct connection *c, const struct source_trial *trial,
                           const struct record *record, int64_t position)
{
    bool read = record->opcode == ROCE_READ_REQUEST;
    bool asks = read || record->flags & RECORD_ACK_REQ;

    if (record->time_ns - c->request_ns >= OUTAGE_NS && c->mid_message)
        note_silence(c, record, position);
    if (c->acknowledged >= (asks ? c->asked : c->top))
        c->timer_ns = record->time_ns;
    if (asks) {
        c->asked = position;
        c->asks = true;
        c->open_asks++;
    }
    if (record->wire_bytes > ETHERNET_WIRE_BYTES_MAX && position < c->first_large)
        c->first_large = position;
    move_top(c, record, position);
    c->mid_message = !read && !roce_is(record->opcode, ROCE_IS_LAST);
    c->read_bytes = read ? record->aux : 0;
    c->reads |= read;
    if (c->due.cue)
        c->nak.late_packets += record->time_ns - c->due.time_ns > conduct_patience_ns(c);
    /* Some responders answer without being asked. */
    if (!c->timed.open && (asks || !c->asks)) {
        c->timed.position = position;
        c->timed.time_ns = record->time_ns;
        c->timed.open = true;
    }
    connection_count_message(c, trial, record);
}

static inline bool expects_next_request(const struct connection *c)
{
    return c->top == c->used.highest && !c->doubt.open && !c->read_bytes;
}

/* Takes the request if it is the next after all so far, and nothing is in doubt. */
static inline bool follow_next_request(struct connection *c, const struct source_trial *trial,
                                       const struct record *record)
{
    if (!expects_next_request(c) || !psn_set_extend(&c->used, record->psn, 1))
        return false;
    c->counts.psns++;
    step_to(c, trial, record, c->top + 1);
    c->request_ns = record->time_ns;
    return true;
}

/* Takes each of the flow's records. Returns whether that one told of a loss, at `nak.position`. */
static inline bool connection_see(struct connection *c, const struct source_trial *trial,
                                  const struct record *record)
{
    connection_count_frame(c, record);
    if (roce_is(record->opcode, ROCE_IS_REQUEST)) {
        if (!follow_next_request(c, trial, record))
            follow_any_request(c, trial, record);
        return false;
    }
    /* The requester drops a damaged response, whatever it seems to say. */
    return roce_is(record->opcode, ROCE_IS_RESPONSE) && !(record->flags & RECORD_ICRC_BAD) &&
           follow_response(c, trial, record);
}
