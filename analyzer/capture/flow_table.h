/*
 * Turns directions into the flows of a trace. A flow is one requester and its responder, so a
 * connection on which both ends make requests is two flows.
 */
#pragma once

#include "analyzer/capture/pairing.h"
#include "common/trace/meta.h"
#include "common/trace/record.h"

struct flow_table {
    struct flow_notes *notes;
    struct trace_flow *flows; /* a QP number that the capture does not show is 0 */
    uint32_t count;
    struct key_table senders, receivers;
    uint64_t lone_replies; /* responses and CNPs whose requests are not in the capture */
};

/* `table` starts zeroed. Returns 0 or -ENOMEM, and needs flow_table_free() either way. */
int flow_table_init(struct flow_table *table);
void flow_table_free(struct flow_table *table);

/* Sets the record's flow and RECORD_REVERSE. False when the table is full. */
bool flow_table_assign(struct flow_table *table, struct direction *direction,
                       struct record *record);
