/* RECORD_BIN: like data packets of one flow and one stretch of time, folded into one record. */
#pragma once

#include "common/roce/wire.h"
#include "common/trace/record.h"

/* A bin's `syndrome`: what all its packets share, besides flow, opcode, tos, flags and port. */
enum bin_trait {
    BIN_SENT = 1 << 0,       /* otherwise received */
    BIN_LATE = 1 << 1,       /* by more than a packet time and the timestamps' resolution */
    BIN_REPEATED = 1 << 2,   /* a later PSN had come before */
    BIN_AFTER_STOP = 1 << 3, /* left or came once the stimulus had stopped */
};

#define BIN_LATENESS_BITS 10U

/* A packet that carries data and answers nothing. All others keep their own record. */
static inline bool bin_takes(const struct record *record)
{
    unsigned traits = roce_opcodes[record->opcode].traits;

    return (record->kind == RECORD_SENT || record->kind == RECORD_RECEIVED) &&
           record->flow != FLOW_NONE && (traits & (ROCE_IS_REQUEST | ROCE_IS_READ)) &&
           (traits & (ROCE_HAS_PAYLOAD | ROCE_HAS_AETH)) == ROCE_HAS_PAYLOAD;
}

/* For a bin's `wire_bytes`: a shift above ten bits of value. Longer times pack to more. */
static inline uint16_t bin_pack_lateness(uint64_t late_ns)
{
    unsigned bits = 64U - (unsigned)__builtin_clzll(late_ns | 1U << (BIN_LATENESS_BITS - 1));
    unsigned shift = bits - BIN_LATENESS_BITS;

    return (uint16_t)(shift << BIN_LATENESS_BITS | late_ns >> shift);
}

static inline uint64_t bin_worst_late_ns(const struct record *bin)
{
    uint64_t value = bin->wire_bytes & ((1U << BIN_LATENESS_BITS) - 1);

    return value << (bin->wire_bytes >> BIN_LATENESS_BITS);
}

static inline bool bin_is(const struct record *bin, enum bin_trait trait)
{
    return bin->syndrome & trait;
}

/* The rest take a frame's record or a bin alike. */

static inline uint32_t record_packets(const struct record *record)
{
    return record->kind == RECORD_BIN ? record->psn : 1;
}

static inline uint64_t record_bytes(const struct record *record)
{
    return record->kind == RECORD_BIN ? record->aux : record->wire_bytes;
}

static inline bool record_was_sent(const struct record *record)
{
    return record->kind == RECORD_SENT || (record->kind == RECORD_BIN && bin_is(record, BIN_SENT));
}

static inline bool record_was_received(const struct record *record)
{
    return record->kind == RECORD_RECEIVED ||
           (record->kind == RECORD_BIN && !bin_is(record, BIN_SENT));
}

/* As record_on_wire(), which bins do not pass. */
static inline bool record_holds_frames(const struct record *record)
{
    return record_was_received(record) ||
           (record_was_sent(record) && !(record->flags & RECORD_DROPPED));
}
