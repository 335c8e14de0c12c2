/* Each packet that one emulated end sent to another, paired by PSN with its arrival. */
#pragma once

#include <glib.h>

#include "analyzer/core/judged.h"
#include "analyzer/core/measure.h"
#include "analyzer/spool/spool.h"
#include "analyzer/stats/histogram.h"
#include "common/util/sort.h"

#define DSCP_COUNT 64U

/* A late tester does no harm: every figure uses the times at which packets really left. */
#define INVARIANTS_TRANSITS                                                                        \
    (INVARIANT_NO_DROPS | INVARIANT_LINK_RATE | INVARIANT_NO_PAUSE | INVARIANT_DEVICE_ANSWERED)

#define TRANSITS_CLOSED_LOOP                                                                       \
    "the switch's measures cannot follow packets in closed loop; set flows.open_loop to true"

enum transit_fate {
    TRANSIT_UNKNOWN, /* it may still have been queued when the trial ended */
    TRANSIT_ARRIVED,
    TRANSIT_LOST,
};

struct transit {
    int64_t sent_ns;
    int64_t wait_ns; /* its one-way delay above that of the unloaded path */
    /* Set by egress_trace(): the bytes in its queue as it came, and as it left. */
    uint32_t found_bytes, left_bytes;
    uint16_t flow;
    uint16_t wire_bytes;
    uint8_t sent_tos, arrived_tos;
    uint8_t fate;
    bool overtaken; /* a later packet of its QP arrived first */
};

static_assert(SCENARIO_QPS_MAX - 1 <= UINT16_MAX, "a flow must fit");

struct transit_arrival {
    int64_t time_ns;
    uint32_t packet; /* counted from the flow's first PSN; once settled, the index in `sent` */
    uint16_t flow;
    uint8_t tos;
};

static_assert(SPOOL_HOLDS(struct transit) && SPOOL_HOLDS(struct transit_arrival), "pad them");

/* What became of the packets of one DSCP. */
struct class_transit {
    struct histogram waits; /* above the unloaded path's delay, as the timestamps gave them */
    uint64_t lost, marked, overtaken;
};

/* All zero is empty. */
struct transits {
    struct spool sent;     /* struct transit, in order of departure */
    struct spool arrivals; /* in order of arrival; once settled, one for each that arrived */
    struct pager lists;    /* holds those two */
    struct pager indexes;  /* holds a list for each flow, and so may have smaller pages */
    struct flow_index *flows;
    size_t flow_count;
    bool closed_loop;     /* some flows are, and so are left out */
    bool cut;             /* there was no room for the trial's later packets */
    uint32_t frame_bytes; /* the largest */
    double unloaded_ns;   /* the least one-way delay, clock offset included */
    double skew_ns;       /* how far apart the senders' hosts started, or their clocks are */
    double drift;         /* of the receiver's clock against the first sender's, as a ratio */
    struct class_transit *classes; /* by DSCP; NULL until they are settled */
    struct egress *egress;         /* NULL until egress_trace() has changed their times */
};

/* For the table row of a measure whose state is a struct transits. */
int transits_begin(void *state, const struct source_trial *trial);
int transits_records(void *state, const struct source_trial *trial, const struct record *records,
                     size_t count);
int transits_leave(void *state);

/* Such measures share their transits, unless one needs the times that egress_trace() changes. */
#define TRANSITS_MEASURE(measure_name, end)                                                        \
    TRANSITS_MEASURE_ON(measure_name, end, INVARIANTS_TRANSITS, true)
#define TRANSITS_MEASURE_AS_TIMED(measure_name, end)                                               \
    TRANSITS_MEASURE_ON(measure_name, end, INVARIANTS_TRANSITS, false)
#define TRANSITS_MEASURE_ON(measure_name, end, rests_on, shares)                                   \
    {                                                                                              \
        .name = (measure_name), .shared = (shares),                                                \
        .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS, .invariants = (rests_on),                 \
        .state_bytes = sizeof(struct transits), .begin_trial = transits_begin,                     \
        .records = transits_records, .end_trial = (end), .leave_trial = transits_leave,            \
    }

/* At the trial's end: pairs the two sides, and gives each packet its fate and wait. */
void transits_settle(struct transits *transits, const struct source_trial *trial,
                     struct result *result);

/* The tester's port that sends the flow, as an index below SCENARIO_SENDERS_MAX. */
static inline uint16_t sender_of(const struct source_trial *trial, size_t flow)
{
    return trial->flows[flow].sender % SCENARIO_SENDERS_MAX;
}

static inline struct transit transits_sent(const struct transits *transits, size_t index)
{
    struct transit packet;

    spool_get(&transits->sent, index, &packet, sizeof(packet));
    return packet;
}

/* Valid until the transits are next used. */
static inline struct transit *transits_edit(struct transits *transits, size_t index)
{
    return spool_edit(&transits->sent, index, sizeof(struct transit));
}

static inline struct transit_arrival *transits_edit_arrival(struct transits *transits, size_t nth)
{
    return spool_edit(&transits->arrivals, nth, sizeof(struct transit_arrival));
}

static inline struct transit_arrival transits_arrival(const struct transits *transits, size_t nth)
{
    struct transit_arrival arrival;

    spool_get(&transits->arrivals, nth, &arrival, sizeof(arrival));
    return arrival;
}

static inline struct transit transits_arrived(const struct transits *transits, size_t nth)
{
    return transits_sent(transits, transits_arrival(transits, nth).packet);
}

/* When it left the queue, on the time scale of `sent_ns`. */
static inline int64_t transit_served_ns(const struct transit *packet)
{
    return packet->sent_ns + packet->wait_ns;
}

static inline unsigned transit_dscp(const struct transit *packet)
{
    return packet->sent_tos >> 2U;
}

static inline bool transit_markable(const struct transit *packet)
{
    unsigned ecn = packet->sent_tos & ROCE_CE;

    return ecn != ROCE_NOT_ECT && ecn != ROCE_CE;
}

static inline bool transit_marked(const struct transit *packet)
{
    return (packet->sent_tos & ROCE_CE) != ROCE_CE && (packet->arrived_tos & ROCE_CE) == ROCE_CE;
}
