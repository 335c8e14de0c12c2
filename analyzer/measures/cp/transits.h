/* Each packet that one emulated end sent to another, paired by PSN with its arrival. */
#pragma once

#include "analyzer/core/measure.h"
#include "analyzer/spool/spool.h"

#define DSCP_COUNT 64U

/* Lateness is not among these: every figure uses the times at which packets really left. */
#define INVARIANTS_PASSAGES                                                                        \
    (INVARIANT_NO_DROPS | INVARIANT_LINK_RATE | INVARIANT_NO_PAUSE | INVARIANT_DEVICE_ANSWERED)

enum passage_fate {
    PASSAGE_UNKNOWN, /* it may still have been queued when the trial ended */
    PASSAGE_ARRIVED,
    PASSAGE_LOST,
};

struct passage {
    int64_t sent_ns;
    int64_t wait_ns; /* its one-way delay above that of the unloaded path */
    /* Set by egress_trace(): the bytes of its class queued as it came, and as it left. */
    uint32_t found_bytes, left_bytes;
    uint16_t flow;
    uint16_t wire_bytes;
    uint8_t sent_tos, arrived_tos;
    uint8_t fate;
    bool overtaken; /* a later packet of its QP arrived first */
};

static_assert(SCENARIO_QPS_MAX - 1 <= UINT16_MAX, "a flow must fit");

struct arrival {
    int64_t time_ns;
    uint32_t packet; /* counted from the flow's first PSN; once settled, the index in `sent` */
    uint16_t flow;
    uint8_t tos;
};

static_assert(SPOOL_HOLDS(struct passage) && SPOOL_HOLDS(struct arrival), "pad them");

/* All zero is empty. */
struct passages {
    struct spool sent;     /* struct passage, in order of departure */
    struct spool arrivals; /* in order of arrival; once settled, one for each that arrived */
    struct pager lists;    /* holds those two */
    struct pager indexes;  /* holds a list for each flow, and so may have smaller pages */
    struct flow_index *flows;
    size_t flow_count;
    bool cut;             /* there was no room for the trial's later packets */
    uint32_t frame_bytes; /* the largest */
    double unloaded_ns;   /* the least one-way delay, clock offset included */
    double drift;         /* of the receiver's clock against the first sender's, as a ratio */
};

/* For the table row of a measure whose state is a struct passages. */
int passages_begin(void *state, const struct source_trial *trial);
int passages_records(void *state, const struct source_trial *trial, const struct record *records,
                     size_t count);
int passages_leave(void *state);

#define PASSAGES_MEASURE(measure_name, end)                                                        \
    {                                                                                              \
        .name = (measure_name), .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,                   \
        .invariants = INVARIANTS_PASSAGES, .state_bytes = sizeof(struct passages),                 \
        .begin_trial = passages_begin, .records = passages_records, .end_trial = (end),            \
        .leave_trial = passages_leave,                                                             \
    }

/* At the trial's end: pairs the two sides, and gives each packet its fate and wait. */
int passages_settle(struct passages *passages, const struct source_trial *trial,
                    struct result *result);

/* The sender that sent most. A switch with a queue for each ingress builds the depth in its. */
uint16_t passages_main_sender(const struct passages *passages, const struct source_trial *trial);

static inline struct passage passages_sent(const struct passages *passages, size_t index)
{
    struct passage packet;

    spool_get(&passages->sent, index, &packet, sizeof(packet));
    return packet;
}

static inline void passages_update(struct passages *passages, size_t index,
                                   const struct passage *packet)
{
    spool_put(&passages->sent, index, packet, sizeof(*packet));
}

static inline struct arrival passages_arrival(const struct passages *passages, size_t nth)
{
    struct arrival arrival;

    spool_get(&passages->arrivals, nth, &arrival, sizeof(arrival));
    return arrival;
}

static inline struct passage passages_arrived(const struct passages *passages, size_t nth)
{
    return passages_sent(passages, passages_arrival(passages, nth).packet);
}

/* When it left the queue, on the time scale of `sent_ns`. */
static inline int64_t passage_served_ns(const struct passage *packet)
{
    return packet->sent_ns + packet->wait_ns;
}

static inline unsigned passage_dscp(const struct passage *packet)
{
    return packet->sent_tos >> 2U;
}

static inline bool passage_markable(const struct passage *packet)
{
    unsigned ecn = packet->sent_tos & ROCE_CE;

    return ecn != ROCE_NOT_ECT && ecn != ROCE_CE;
}

static inline bool passage_marked(const struct passage *packet)
{
    return (packet->sent_tos & ROCE_CE) != ROCE_CE && (packet->arrived_tos & ROCE_CE) == ROCE_CE;
}
