/* What the measures of a lossless class share. */
#pragma once

#include "analyzer/core/parameter_output.h"
#include "analyzer/measures/cp/egress.h"

#define INVARIANTS_PAUSED (INVARIANTS_TRANSITS & ~(unsigned)INVARIANT_NO_PAUSE)

/* What a trial that cannot give XOFF or the headroom still shows of them. */
#define DEEPEST_UNPAUSED_KEY "xoff.deepest_unpaused"
#define SHALLOWEST_PAUSED_KEY "xoff.shallowest_paused"
#define HAS_ROOM_KEY "headroom.suffices"
/* Observed: the ends of the depths that a trial for XOFF tried. */
#define SHALLOWEST_KEY "xoff_shallowest_bytes"
#define DEEPEST_KEY "xoff_deepest_bytes"

/* For the table row of a measure that pauses do not mislead. */
#define PAUSED_MEASURE(measure_name, end)                                                          \
    TRANSITS_MEASURE_ON(measure_name, end, INVARIANTS_PAUSED, true)

/* One of the tester's ports. */
struct ingress {
    struct ingress *next;
    uint16_t sender;
    bool counted, paused; /* counted: it has pause counters */
    uint64_t bytes, lost;
    /* The most of its bytes in the switch at once. A paused port still had some of them. */
    double held_bytes;
    /* Of a paused port, set by ingress_trace_stops(): */
    double witnessed_bytes; /* the most that a packet of a port that was never paused found there */
    double rise_bps;        /* at which its bytes piled up until a pause stopped it; 0 if any left
                               meanwhile, or the last was lost */
    double overflow_bytes;  /* what it held when it first lost packets in a run; 0 if it did not */
};

/* Lists those that sent, in order. They last until the trial is over. */
struct ingress *ingress_list(const struct source_trial *trial, const struct egress *egress);

/* These pass over the packets. The first sets `held_bytes`. */
void ingress_trace_held(const struct transits *transits, const struct source_trial *trial,
                        struct ingress *port);
void ingress_trace_stops(const struct transits *transits, const struct source_trial *trial,
                         const struct egress *egress, struct ingress *ports);

/* These write what follows for the other kind of switch, and which kind it is. */
void pfc_report_lossless(struct result *result);
void pfc_report_lossy(struct result *result);
