/* Counts what a connection carries. */
#include "analyzer/measures/connections/connection.h"
#include "analyzer/source/retimed.h"

#define RNR_CODE_MASK 0x1fU

static enum packet_type type_of(const struct record *record)
{
    if (record->opcode == ROCE_CNP)
        return record->flags & RECORD_REVERSE ? PACKET_CNP : PACKET_REQUESTER_CNP;
    if (!(record->flags & RECORD_REVERSE))
        return PACKET_REQUEST;
    return roce_is(record->opcode, ROCE_IS_READ) ? PACKET_READ_RESPONSE : PACKET_ACK;
}

static void count_data(struct connection *c, const struct record *record)
{
    uint16_t *full_bytes = &c->full_packet_bytes[record->flags & RECORD_REVERSE];

    if (!c->counts.data_bytes)
        c->first_ns = record->time_ns;
    c->last_data_ns = record->time_ns;
    if (roce_is(record->opcode, ROCE_HAS_PAYLOAD) && !(record->flags & RECORD_RETIMED))
        c->last_payload_ns = record->time_ns;
    c->counts.data_bytes += record->wire_bytes;
    c->counts.header_bytes += roce_opcodes[record->opcode].extension_bytes;
    c->counts.read_requests += record->opcode == ROCE_READ_REQUEST;
    if (c->damaged && record->psn == c->damaged_psn) {
        c->counts.damaged_resends++;
        c->damaged = false;
    }
    if (record->flags & RECORD_ICRC_BAD && !c->damaged) {
        c->damaged_psn = record->psn;
        c->damaged = true;
    }
    c->counts.marked_data += record_is_ce(record);
    c->ect |= record->tos & ROCE_CE;
    if (record->wire_bytes > c->largest_packet_bytes)
        c->largest_packet_bytes = record->wire_bytes;
    if ((roce_opcodes[record->opcode].traits & (ROCE_HAS_PAYLOAD | ROCE_IS_LAST)) ==
            ROCE_HAS_PAYLOAD &&
        record->wire_bytes > *full_bytes)
        *full_bytes = record->wire_bytes;
}

void connection_count_frame(struct connection *c, const struct record *record)
{
    enum packet_type type = type_of(record);

    c->counts.frames[type]++;
    c->dscps[type] |= UINT64_C(1) << (record->tos >> 2);
    c->counts.ce += record_is_ce(record);
    c->counts.icrc_good += !!(record->flags & RECORD_ICRC_GOOD);
    c->counts.icrc_bad += !!(record->flags & RECORD_ICRC_BAD);
    c->last_ns = record->time_ns;
    if (record_is_data(record))
        count_data(c, record);
    else if (type == PACKET_REQUEST)
        c->counts.unknown_bytes += record->wire_bytes;
}

void connection_count_message(struct connection *c, const struct source_trial *trial,
                              const struct record *record)
{
    const struct roce_opcode_info *info = &roce_opcodes[record->opcode];
    uint32_t framing_bytes = trial->notes->flows[record->flow].framing_bytes;
    bool send = info->traits & ROCE_IS_SEND;

    if (send && record->wire_bytes > framing_bytes + info->extension_bytes)
        c->send_bytes += (record->wire_bytes - framing_bytes - info->extension_bytes) & ~3U;
    if (info->traits & ROCE_HAS_RETH) {
        c->counts.message_bytes += record->aux;
        c->counts.verbs[info->traits & ROCE_IS_READ ? ROCE_VERB_READ : ROCE_VERB_WRITE]++;
    }
    if (!(info->traits & ROCE_IS_LAST) && info->traits & ROCE_HAS_PAYLOAD)
        return;
    c->counts.messages++;
    c->counts.verbs[ROCE_VERB_SEND] += send;
    c->counts.message_bytes += c->send_bytes;
    c->send_bytes = 0;
}

static void count_rnr_run(struct connection *c, const struct record *reply)
{
    struct rnr_run *run = &c->rnr_run;

    if (!run->count || run->psn != reply->psn)
        *run = (struct rnr_run){ .from_ns = reply->time_ns, .psn = reply->psn };
    run->until_ns = reply->time_ns;
    if (++run->count > c->longest_rnr_run.count)
        c->longest_rnr_run = *run;
}

void connection_count_refusal(struct connection *c, const struct record *reply)
{
    uint8_t syndrome = reply->syndrome, code = syndrome & RNR_CODE_MASK;

    if (roce_syndrome_is_nak(syndrome)) {
        c->counts.naks++;
        if (syndrome != ROCE_SYNDROME_NAK_SEQUENCE)
            c->fatal_syndrome = syndrome;
    } else if (roce_syndrome_is_rnr(syndrome)) {
        if (!c->counts.rnr_naks++ || roce_rnr_wait_ns(code) > roce_rnr_wait_ns(c->rnr_code))
            c->rnr_code = code;
        /* Until the requester tries again, further RNR NAKs ask for the same wait. */
        if (c->due.cue != CUE_RNR) {
            c->counts.rnr_wait_ns += roce_rnr_wait_ns(code);
            count_rnr_run(c, reply);
        }
    }
}

uint32_t packet_mtu_bytes(uint16_t full_packet_bytes)
{
    /* Headers are shorter than the least MTU. */
    return full_packet_bytes < MTU_MIN_BYTES
               ? 0
               : (uint32_t)min_u64(1U << (31 - __builtin_clz(full_packet_bytes)), ROCE_MTU_MAX);
}
