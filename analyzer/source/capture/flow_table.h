/*
 * Turns directions into the flows of a trace. A flow is one requester and its responder, so a
 * connection on which both ends make requests is two flows.
 */
#pragma once

#include "analyzer/source/capture/pairing.h"
#include "common/trace/meta.h"
#include "common/trace/record.h"

struct flow_table {
    struct flow_notes notes[CAPTURE_FLOWS_MAX];
    struct trace_flow
        flows[CAPTURE_FLOWS_MAX]; /* a QP number that the capture does not show is 0 */
    uint32_t count;
    struct direction_table senders, receivers;
    uint64_t lone_replies; /* responses and CNPs whose requests are not in the capture */
};

/* `table` starts zeroed. */
void flow_table_init(struct flow_table *table);
void flow_table_free(struct flow_table *table);

/* The flow of a direction's requests, or of its replies. FLOW_NONE when the table is full. */
uint32_t flow_table_find(struct flow_table *table, struct direction *direction, bool reverse);

/* Sets the flows' `echoes_marks`, once every record has its flow. */
void flow_table_note_echoes(struct flow_table *table, const struct pairing *pairing);

/* Remembers what a CNP would answer: the last frame marked, or with no marks the last data. */
static inline void direction_note_data(struct direction *direction, const struct record *record)
{
    bool marked = record_is_ce(record), response = roce_is(record->opcode, ROCE_IS_RESPONSE);

    if (record->opcode == ROCE_CNP || record->opcode == ROCE_ACK)
        return;
    if (response != direction->data_is_response &&
        (marked || (!direction->marks_seen && roce_is(record->opcode, ROCE_HAS_PAYLOAD))))
        direction->data_is_response = response;
    direction->marks_seen |= marked;
}

/* A CNP comes from the responder, unless it answers marks on READ responses. */
static inline bool direction_is_responders(const struct direction *direction, uint8_t opcode)
{
    const struct direction *peer = direction->peer;

    if (opcode != ROCE_CNP)
        return roce_is(opcode, ROCE_IS_RESPONSE);
    if (!peer)
        return true;
    return !direction->requests || (peer->requests && !peer->data_is_response);
}

/* Does the work of flow_table_assign() for most requests, and returns whether this was one. */
static inline bool flow_table_assign_usual(struct direction *direction, struct record *record)
{
    if (!roce_is(record->opcode, ROCE_IS_REQUEST) || !direction->described ||
        direction->data_is_response)
        return false;
    direction->marks_seen |= record_is_ce(record);
    record->flow = direction->request_flow_number;
    return true;
}

/* Sets the record's flow and RECORD_REVERSE. False when the table is full. */
static inline bool flow_table_assign(struct flow_table *table, struct direction *direction,
                                     struct record *record)
{
    bool reverse = direction_is_responders(direction, record->opcode);
    const struct direction *requests = reverse ? direction->peer : direction;

    direction_note_data(direction, record);
    if (reverse)
        record->flags |= RECORD_REVERSE;
    if (requests && requests->described) {
        record->flow = requests->request_flow_number;
        return true;
    }
    record->flow = flow_table_find(table, direction, reverse);
    return record->flow != FLOW_NONE;
}
