/* A channel is one direction of a flow. Measures keep their state for each in a channel table. */
#pragma once

#include "analyzer/base/text.h"
#include "analyzer/source/source.h"
#include "common/plan/plan.h"

/* Only of a record that has a flow. Its replies travel on `channel ^ 1`. */
static inline size_t record_channel(const struct record *record)
{
    return (size_t)record->flow * 2 + (record->flags & RECORD_REVERSE ? 1 : 0);
}

/* A frame that was on the wire: one that a rule dropped before it left was not. */
static inline bool record_on_wire(const struct record *record)
{
    return record->kind == RECORD_RECEIVED ||
           (record->kind == RECORD_SENT && !(record->flags & RECORD_DROPPED));
}

static inline bool record_is_ce(const struct record *record)
{
    return (record->tos & ROCE_CE) == ROCE_CE;
}

/* A request or a READ response, as against an ACK or a CNP. */
static inline bool record_is_data(const struct record *record)
{
    return roce_opcodes[record->opcode].traits & (ROCE_IS_REQUEST | ROCE_IS_READ);
}

/* The end at which a channel's packets arrive. Not in a capture. */
static inline const struct plan_end *channel_end(const struct source_trial *trial, size_t channel)
{
    return &trial->plan->flows[channel / 2].end[channel % 2 ? SIDE_REQUESTER : SIDE_RESPONDER];
}

/* Zeroed rows that nobody frees: the analysis releases them all when the trial is over. */
#define TRIAL_ARRAY(type, count) ((type *)trial_memory(count, sizeof(type)))
void *trial_memory(size_t count, size_t row_bytes);
void trial_memory_release(void);

/* All zero is empty. */
struct channel_table {
    void *rows;
    size_t count;
};

/* Grows the table, with zeroed rows, to hold both channels of each of the trial's flows. */
void channel_table_fit(struct channel_table *table, const struct source_trial *trial,
                       size_t row_bytes);
void channel_table_clear(struct channel_table *table);

/* The NIC at which a channel ends, as "HOST DEVICE"; in a capture, its address. */
const char *channel_name(const struct source_trial *trial, size_t channel);
