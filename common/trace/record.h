/* The 32-byte row of every stream, format 1; see docs/reference/trace-format.md. */
#pragma once

#include <assert.h>

#include "common/roce/frame.h"

#define TRACE_FORMAT 1
#define FLOW_NONE UINT32_MAX

enum record_kind {
    RECORD_SENT = 1,     /* time: departure of the first bit, as last planned; aux: ns behind */
    RECORD_RECEIVED = 2, /* time: arrival of the last bit; aux: see record_from_packet() */
    RECORD_VERBS = 3,    /* opcode: enum verbs_step; psn: the flow's message number */
    RECORD_BIN = 4,      /* data packets of one flow, folded; psn: packets; aux: wire bytes */
    RECORD_PAUSE = 5,    /* opcode: priority; aux: quanta */
    RECORD_CLOCK = 6,    /* aux: the port's clock at `time_ns` */
    RECORD_GAP = 7,      /* records are missing here; opcode: enum gap_cause; aux: how many */
    /*
     * A worker's post call returned. psn: the flow's message number; aux: ns since the request was
     * due; wire_bytes: the requests in that call; opcode: enum submit_flag.
     */
    RECORD_SUBMIT = 8,
    RECORD_KINDS
};

enum record_flag {
    RECORD_REVERSE = 1 << 0, /* from the flow's responder to its requester */
    RECORD_ACK_REQ = 1 << 1,
    RECORD_ICRC_GOOD = 1 << 2, /* neither ICRC flag: not checked */
    RECORD_ICRC_BAD = 1 << 3,
    RECORD_DROPPED = 1 << 4,  /* by a rule: sent, it never left; received, it was ignored */
    RECORD_INJECTED = 1 << 5, /* a rule made or touched it */
    RECORD_STAMPED = 1 << 6,  /* received: aux is the departure time that the frame carried */
};

enum verbs_step {
    VERBS_POSTED = 1,    /* aux: message bytes */
    VERBS_COMPLETED = 2, /* aux: ns since the post; syndrome: enum ibv_wc_status, 0 for success */
    VERBS_RECEIVED = 3,  /* a receive completed; aux: bytes; syndrome likewise */
};

enum submit_flag {
    SUBMIT_SIGNALLED = 1 << 0,
    SUBMIT_HELD = 1 << 1, /* while it was queued, its worker found a QP at its depth */
};

enum gap_cause {
    GAP_RING_FULL = 1,
    GAP_RESTART = 2
};

struct record {
    uint64_t time_ns; /* on the clock of the host that wrote the stream */
    uint64_t aux;
    uint32_t flow; /* row of the trial's flow table, or FLOW_NONE */
    uint32_t psn;
    uint16_t wire_bytes; /* ether_wire_bytes() of the frame */
    uint8_t kind;
    uint8_t opcode;
    uint8_t syndrome;
    uint8_t tos;
    uint8_t flags;
    uint8_t port; /* index among the host's ports, or its NICs in a verbs step */
};
static_assert(sizeof(struct record) == 32, "bump TRACE_FORMAT");

/*
 * The one frame-to-record function, for rx and for captures. aux is the RETH's length or else the
 * AETH's MSN. The caller adds what only it knows: direction, ICRC verdict, stamp.
 */
static inline struct record record_from_packet(const struct roce_packet *packet, uint64_t time_ns,
                                               uint32_t flow, uint8_t port)
{
    const struct roce_header *header = &packet->header;
    bool aeth = roce_is(header->opcode, ROCE_HAS_AETH);
    uint32_t wire_bytes = ether_wire_bytes(packet->frame_bytes);
    uint32_t msn = aeth ? header->msn : 0;

    return (struct record){
        .time_ns = time_ns,
        .aux = roce_is(header->opcode, ROCE_HAS_RETH) ? header->dma_bytes : msn,
        .flow = flow,
        .psn = header->psn,
        .wire_bytes = (uint16_t)(wire_bytes > UINT16_MAX ? UINT16_MAX : wire_bytes),
        .kind = RECORD_RECEIVED,
        .opcode = header->opcode,
        .syndrome = aeth ? header->syndrome : 0,
        .tos = packet->path.tos,
        .flags = header->ack_req ? RECORD_ACK_REQ : 0,
        .port = port,
    };
}
