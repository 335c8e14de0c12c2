/* Counts what a connection carries. What every frame passes through is inline. */
#pragma once

#include "analyzer/measures/connections/connection.h"
#include "analyzer/source/retimed.h"

/* Takes the syndrome of each response that is no ACK. */
void connection_count_refusal(struct connection *c, const struct record *reply);

/* Takes data that is damaged, or that follows some which was. */
void connection_count_damage(struct connection *c, const struct record *record);

static inline enum packet_type packet_type_of(const struct record *record)
{
    if (record->opcode == ROCE_CNP)
        return record->flags & RECORD_REVERSE ? PACKET_CNP : PACKET_REQUESTER_CNP;
    if (!(record->flags & RECORD_REVERSE))
        return PACKET_REQUEST;
    return roce_is(record->opcode, ROCE_IS_READ) ? PACKET_READ_RESPONSE : PACKET_ACK;
}

static inline void count_any_frame(struct connection *c, const struct record *record,
                                   enum packet_type type)
{
    c->counts.frames[type]++;
    c->counts.ce += record_is_ce(record);
    c->counts.icrc_good += !!(record->flags & RECORD_ICRC_GOOD);
    c->last_ns = record->time_ns;
}

static inline void count_any_data(struct connection *c, const struct record *record)
{
    c->last_data_ns = record->time_ns;
    c->counts.data_bytes += record->wire_bytes;
    c->counts.marked_data += record_is_ce(record);
    if (!c->ect)
        c->ect = record->tos & ROCE_CE;
}

static inline void count_data(struct connection *c, const struct record *record)
{
    const struct roce_opcode_info *info = &roce_opcodes[record->opcode];
    uint16_t *full_bytes = &c->full_packet_bytes[record->flags & RECORD_REVERSE];

    if (!c->counts.data_bytes)
        c->first_ns = record->time_ns;
    count_any_data(c, record);
    if (!(info->traits & ROCE_HAS_PAYLOAD))
        c->counts.read_requests += record->opcode == ROCE_READ_REQUEST;
    else if (!(record->flags & RECORD_RETIMED))
        c->last_payload_ns = record->time_ns;
    c->counts.header_bytes += info->extension_bytes;
    if (c->damaged || record->flags & RECORD_ICRC_BAD)
        connection_count_damage(c, record);
    if (record->wire_bytes <= *full_bytes)
        return;
    if (record->wire_bytes > c->largest_packet_bytes)
        c->largest_packet_bytes = record->wire_bytes;
    if ((info->traits & (ROCE_HAS_PAYLOAD | ROCE_IS_LAST)) == ROCE_HAS_PAYLOAD)
        *full_bytes = record->wire_bytes;
}

/* Takes every frame. */
static inline void connection_count_frame(struct connection *c, const struct record *record)
{
    enum packet_type type = packet_type_of(record);

    count_any_frame(c, record, type);
    c->dscps[type] |= UINT64_C(1) << (record->tos >> 2);
    if (record->flags & RECORD_ICRC_BAD)
        c->counts.icrc_bad++;
    if (record_is_data(record))
        count_data(c, record);
    else if (type == PACKET_REQUEST)
        c->counts.unknown_bytes += record->wire_bytes;
}

static inline void count_send_bytes(struct connection *c, const struct source_trial *trial,
                                    const struct record *record)
{
    const struct roce_opcode_info *info = &roce_opcodes[record->opcode];

    if (info->traits & ROCE_IS_SEND) {
        uint64_t framing_bytes = trial->notes->flows[record->flow].framing_bytes;

        c->send_bytes +=
            excess_u64(record->wire_bytes, framing_bytes + info->extension_bytes) & ~3U;
    }
}

/* Takes each request with a new PSN. */
static inline void connection_count_message(struct connection *c, const struct source_trial *trial,
                                            const struct record *record)
{
    const struct roce_opcode_info *info = &roce_opcodes[record->opcode];

    count_send_bytes(c, trial, record);
    if (info->traits & ROCE_HAS_RETH) {
        c->counts.message_bytes += record->aux;
        c->counts.verbs[info->traits & ROCE_IS_READ ? ROCE_VERB_READ : ROCE_VERB_WRITE]++;
    }
    if (!(info->traits & ROCE_IS_LAST) && info->traits & ROCE_HAS_PAYLOAD)
        return;
    c->counts.messages++;
    c->counts.verbs[ROCE_VERB_SEND] += !!(info->traits & ROCE_IS_SEND);
    c->counts.message_bytes += c->send_bytes;
    c->send_bytes = 0;
}
