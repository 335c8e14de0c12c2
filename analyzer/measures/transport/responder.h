/*
 * Judges one RC responder. The requests drive a reference responder, which knows what the device
 * owes; the device's replies must fit that, however late they come.
 */
#pragma once

#include "analyzer/measures/transport/checks.h"

#define RESPONDER_GAPS_MAX 32U

/* Of all the responders in a trial. All zero is empty. */
struct responder_tally {
    struct check checks[PARAMETER_ROWS];
    uint64_t naked_losses[2][2]; /* by whether the packet was its message's first, and its last */
    uint64_t ack_requests, acks;
    uint64_t strays;     /* QPs that NAKed a packet that was sent intact */
    bool overflowed;     /* a QP had over RESPONDER_GAPS_MAX gaps open, and was judged no further */
    bool placed;         /* a gap closed with no NAK, and an ACK covered what had come early */
    bool discarded;      /* a gap closed, and what had come early was never acknowledged */
    uint64_t slowest_ns; /* of the answers */
    uint32_t rnr_codes;  /* a bit for each code seen */
};

enum gap_kind {
    GAP_REORDERED,
    GAP_DROPPED,
    GAP_CORRUPTED,
    GAP_REFUSED /* by an RNR NAK, after which a sequence NAK is allowed and not owed */
};

/* A request that is owed an answer, or a missing one that is owed a NAK. Positions count PSNs from
 * the flow's first. */
struct owed {
    int64_t position;
    uint64_t time_ns;
    uint8_t opcode;
    enum gap_kind kind;
};

struct responder_judge {
    struct responder_tally *tally;
    uint32_t flow, first_psn, mtu_bytes, message_packets, rnr_code;
    enum roce_verb verb; /* of the latest request */
    int64_t expected;    /* by the reference */
    int64_t acked;       /* the device has answered all before this */
    int64_t naked;       /* by its latest sequence NAK */
    int64_t missed;      /* the latest gap that a reply passed with no NAK */
    uint64_t early;      /* bit n: packet `expected` + n has been delivered, before its turn */
    int64_t highest;     /* of all that have been delivered */
    bool silent;         /* the reference has NAKed `expected`, and owes no further NAK for it */
    bool wrapped;
    bool diverged; /* the device is no longer where the reference is, so nothing more is judged */
    uint64_t unanswered;                  /* AckReqs and READs up to `asked` */
    uint64_t duplicates;                  /* that may still draw an ACK */
    struct owed asked, duplicate, replay; /* position -1: none */
    struct owed missing;                  /* why `expected` has not come */
    struct owed gaps[RESPONDER_GAPS_MAX]; /* that await their NAK, oldest first */
    uint32_t gap_count;
};

struct responder_judge responder_judge_new(struct responder_tally *tally, uint32_t flow,
                                           uint32_t first_psn, uint32_t mtu_bytes,
                                           const struct flow_conf *conf);

/* Each frame of the flow, in order of time. */
void responder_judge_frame(struct responder_judge *judge, const struct record *record);

/* What is still owed at `end_ns`, and has long been, is a breach. */
void responder_judge_end(struct responder_judge *judge, uint64_t end_ns);
