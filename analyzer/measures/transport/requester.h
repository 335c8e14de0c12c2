/* Judges one RC requester: each time that it goes back, whether it had cause, and to where. */
#pragma once

#include "analyzer/measures/transport/checks.h"
#include "analyzer/measures/transport/go_back_n.h"

#define REQUESTER_READS_KEPT 64U

/* What a record showed the requester to do. */
struct requester_reaction {
    enum cue cue;     /* CUE_NONE: nothing of note */
    uint64_t wait_ns; /* since the cue */
    uint32_t rung;    /* timeouts in a row, this one included */
    bool idle;        /* it sent nothing between the cue and the resend */
};

/* Positions count PSNs from the flow's first. */
struct requester_judge {
    struct check *checks; /* by enum parameter_id, for all requesters */
    uint32_t flow, first_psn, mtu_bytes, retries;
    uint64_t timeout_ns;    /* the QP's setting; 0 is none */
    enum roce_verb verb;    /* of the latest request */
    int64_t next, frontier; /* after its latest request, and after its highest */
    int64_t received;       /* the responder has all before this */
    int64_t acked;          /* the requester has been told of all before this */
    int64_t asked;          /* it wants to be told of all before this */
    uint64_t silent_since_ns;
    uint32_t rounds, rung; /* times that it went back with no progress; and by timeout */
    int64_t resumed;       /* where it last went back to on a cue */
    int64_t owed;          /* it must resend up to here; 0 when it has */
    struct resend_due due;
    uint64_t rnr_wait_ns; /* that the latest RNR NAK asked for */
    bool idle;            /* it has sent nothing since the cue */
    struct {
        uint64_t time_ns;
        int64_t frontier;
    } older, newer; /* two looks at the frontier, which bound a packet's age */
    struct {
        int64_t position;
        uint64_t bytes;
    } reads[REQUESTER_READS_KEPT];
    uint32_t read_count;
};

struct requester_judge requester_judge_new(struct check *checks, uint32_t flow, uint32_t first_psn,
                                           uint32_t mtu_bytes, const struct flow_conf *conf);

/* Each frame and verbs step of the flow, in order; a frame's time is that of its last bit. */
struct requester_reaction requester_judge_record(struct requester_judge *judge,
                                                 const struct record *record, uint64_t time_ns);

/* A cue that has long gone unheeded at `end_ns` is a breach. */
void requester_judge_end(struct requester_judge *judge, uint64_t end_ns);
