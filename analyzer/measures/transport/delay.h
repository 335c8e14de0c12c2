/* How much longer than an ACK some other answer of the same NIC takes. The path cancels out. */
#pragma once

#include "analyzer/measures/transport/checks.h"
#include "analyzer/stats/samples.h"

/* Our requests on one QP. All zero is empty. */
struct timed_request {
    uint64_t alone_ns; /* when the one that is being timed left; 0 if none is */
    uint32_t alone_psn, highest_psn;
    bool started, outstanding;
};

#define DELAY_PHASES 64U

/* Round trips, and where in a step of the resolution each began. All zero is empty. */
struct trips {
    struct samples times;
    uint32_t phases[DELAY_PHASES];
};

/* Round trips run from the last bit of our frame to the first bit of the answer. */
struct delay {
    struct trips acks, others;
    uint32_t flow; /* that gave the others */
};

/* Adds one that began at `left_ns` and ended with this frame. */
void delay_add(struct trips *trips, const struct source_trial *trial, uint64_t left_ns,
               const struct record *answer);

/* Takes any frame of a flow whose requester is ours, and samples the ACKs' round trips. */
void delay_take_frame(struct delay *delay, struct timed_request *sent,
                      const struct source_trial *trial, const struct record *record);

struct delay_names {
    enum parameter_id id;
    const char *observed; /* the others' round trip, once there are enough */
    const char *other;    /* "NAK" */
    const char *subject;  /* "the receiver NIC's NAK comes" */
};

void delay_report(struct delay *delay, struct delay_names names, const char *device,
                  struct result *result);
