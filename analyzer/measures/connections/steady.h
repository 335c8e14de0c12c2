/*
 * A short cut for most packets of a long SEND or WRITE (the benchmark's row `pcap`). While nothing
 * is amiss on a connection, the next packet from the middle of a message only moves its counts on.
 * tests/unit/analyzer_steady_test.c compares that with the plain way.
 */
#pragma once

#include "analyzer/measures/connections/follow.h"
#include "analyzer/measures/connections/pace_see.h"
#include "analyzer/source/record_run.h"

static inline uint64_t shape_without_ecn(const struct record *record)
{
    return record_shape(record) & ~record_shape(&(struct record){ .tos = ROCE_CE });
}

/* A sound request from the middle of a message, which asks for no answer. */
static inline bool is_plain_middle(const struct record *record)
{
    unsigned place = roce_opcodes[record->opcode].traits &
                     (ROCE_IS_REQUEST | ROCE_HAS_PAYLOAD | ROCE_IS_FIRST | ROCE_IS_LAST);

    return place == (ROCE_IS_REQUEST | ROCE_HAS_PAYLOAD) && !(record->flags & ~RECORD_ICRC_GOOD);
}

/* Whether follow_next_request() would only move on, for a middle packet like one before. */
static inline bool requests_are_steady(const struct connection *c)
{
    return c->mid_message && expects_next_request(c) && !c->due.cue && c->acknowledged < c->top &&
           (c->timed.open || c->asks) && c->first_large <= c->steady.first_large;
}

/* Whether pace_see() would only add a gap to the message, after the request at `top`. */
static inline bool pace_is_steady(const struct connection *c)
{
    return c->pace.inside && !c->pace.broken && !c->pace.reverse &&
           c->pace.psn == ((uint32_t)c->top & PSN_MASK) && c->pace.time_ns == c->request_ns;
}

/* Takes each record that went the plain way, afterwards. `marked_later` is its flow's note. */
static inline void steady_review(struct connection *c, const struct record *record,
                                 bool marked_later)
{
    if (is_plain_middle(record)) {
        c->steady.middle = shape_without_ecn(record);
        c->steady.first_large = record->wire_bytes > ETHERNET_WIRE_BYTES_MAX ? c->top : INT64_MAX;
    }
    bool steady = requests_are_steady(c) && pace_is_steady(c) && !c->damaged &&
                  c->marked_later == marked_later;

    c->steady.expected = steady ? c->steady.middle : 0;
}

static inline bool steady_expects(const struct connection *c, const struct record *record)
{
    return shape_without_ecn(record) == c->steady.expected &&
           record->psn == psn_add((uint32_t)c->top, 1) &&
           record->time_ns - c->request_ns < min_u64(OUTAGE_NS, SILENCE_MIN_NS);
}

/* What connection_see() and pace_see() do with such a record. */
static inline void steady_see(struct connection *c, const struct source_trial *trial,
                              const struct record *record)
{
    count_any_frame(c, record, PACKET_REQUEST);
    count_any_data(c, record);
    c->last_payload_ns = record->time_ns;
    c->counts.psns++;
    move_top(c, record, ++c->used.highest);
    count_send_bytes(c, trial, record);
    c->request_ns = record->time_ns;
    host_pace_see(c->pace.host, record, trial->resolution_ns);
    pace_see_next(&c->pace, record, trial->resolution_ns);
}
