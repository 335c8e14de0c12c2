/* When each data packet of a sender NIC's QPs set out, and when the tester sent them CNPs. */
#pragma once

#include <glib.h>

#include "analyzer/core/measure.h"
#include "analyzer/spool/spool.h"
#include "analyzer/stats/samples.h"
#include "common/plan/plan.h"

/* A limiter spaces the starts of packets, so time is linear in `bits` while its rate holds. */
struct sent_packet {
    double time_ns; /* of the first bit, at the tester */
    double bits;    /* that the QP had put on the wire before it */
};

static_assert(SPOOL_HOLDS(struct sent_packet), "pad it");

static inline double departures_bps(struct sent_packet from, struct sent_packet until)
{
    return (until.bits - from.bits) * 1e9 / (until.time_ns - from.time_ns);
}

/* An ACK that the tester sent, and how long after the packet that it answers. */
struct held_ack {
    double time_ns, held_ns;
};

struct timeline {
    const struct plan_group *group; /* NULL: not a NIC's data, or one of a crowd */
    uint32_t flow;
    struct spool departures;
    struct spool cnps; /* their times in ns, as doubles */
    struct spool acks; /* only in a trial that delays them */
    double bits;
    double latest_ns; /* of the last departure */
    uint32_t psn;
    bool refused; /* it drew a NAK or resent, and had other reasons than congestion to slow down */
};

/* A measure's state, or its first member. */
struct timelines {
    const struct source_trial *trial;
    struct timeline *flows;
    size_t count;
    struct pager pager;
    size_t qp_packets_max; /* a measure may lower it after timelines_begin() */
    bool keeps_acks;
    bool cut;      /* a QP reached that number, or there was no room */
    double end_ns; /* of the trial, or of the part of it that was kept */
};

int timelines_begin(void *state, const struct source_trial *trial);
int timelines_records(void *state, const struct source_trial *trial, const struct record *records,
                      size_t count);
int timelines_leave(void *state);

#define TIMELINES_MEASURE(measure_name, rests_on, end)                                             \
    {                                                                                              \
        .name = (measure_name), .shared = true, .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,   \
        .invariants = (rests_on), .state_bytes = sizeof(struct timelines),                         \
        .begin_trial = timelines_begin, .records = timelines_records, .end_trial = (end),          \
        .leave_trial = timelines_leave,                                                            \
    }

void timelines_warn_if_cut(const struct timelines *timelines, struct result *result);

#define TIMELINES_FOREACH(each, all)                                                               \
    for (const struct timeline *(each) = (all)->flows; (each) < (all)->flows + (all)->count;       \
         (each)++)

static inline struct sent_packet timeline_departure(const struct timeline *timeline, size_t index)
{
    struct sent_packet departure;

    spool_get(&timeline->departures, index, &departure, sizeof(departure));
    return departure;
}

static inline double timeline_packet_ns(const struct timeline *timeline, size_t index)
{
    return timeline_departure(timeline, index).time_ns;
}

static inline double timeline_first_ns(const struct timeline *timeline)
{
    return timeline_packet_ns(timeline, 0);
}

static inline double timeline_last_ns(const struct timeline *timeline)
{
    return timeline_packet_ns(timeline, timeline->departures.count - 1);
}

/* INFINITY after the last. */
static inline double timeline_cnp_ns(const struct timeline *timeline, size_t index)
{
    double time_ns = INFINITY;

    if (index < timeline->cnps.count)
        spool_get(&timeline->cnps, index, &time_ns, sizeof(time_ns));
    return time_ns;
}

static inline double timeline_last_cnp_ns(const struct timeline *timeline)
{
    return timeline_cnp_ns(timeline, timeline->cnps.count - 1);
}

/* The first packet, or CNP, at or after a time; their count if there is none. */
size_t timeline_index(const struct timeline *timeline, double time_ns);
size_t timeline_cnp_index(const struct timeline *timeline, double time_ns);

static inline bool timeline_sends_within(const struct timeline *timeline, double from_ns,
                                         double until_ns)
{
    return timeline_index(timeline, from_ns) < timeline_index(timeline, until_ns);
}

/* The first packet that follows at least so many bits; likewise. */
size_t timeline_bits_index(const struct timeline *timeline, double bits);

/* The mean rate, with each packet spread over the gap that follows it. */
double timeline_rate_bps(const struct timeline *timeline, double from_ns, double until_ns);

/* The rate within messages, which is the sender's own whatever load is offered; or NAN. */
double timeline_burst_bps(const struct timeline *timeline, double from_ns, double until_ns);

/* When its group stops offering data, by the tester's clock, or the timelines end. */
double timeline_stop_ns(const struct timeline *timeline, const struct timelines *timelines);

static inline double timeline_packet_bits(const struct timeline *timeline)
{
    return timeline->bits / (double)timeline->departures.count;
}

/* The sender NIC. */
static inline const char *timeline_device(const struct timeline *timeline,
                                          const struct source_trial *trial)
{
    return channel_name(trial, (size_t)timeline->flow * 2 + 1);
}

static inline struct topic timeline_topic(const struct timeline *timeline, enum parameter_id id,
                                          const struct result *result)
{
    return parameter_topic(id, timeline_device(timeline, result->trial));
}

/* Starts a chart of rate over time. */
json_t *timeline_chart(struct result *result, const char *title, const char *caption);

/* Adds the QP's rate in at most `bins` bins of at least 1 us. Times count from `zero_ns`. */
void timeline_draw(const struct timeline *timeline, json_t *chart, double from_ns, double until_ns,
                   double zero_ns, unsigned bins);

/* Adds the first few QPs, each from its first packet to its last. */
void timelines_draw(const struct timelines *timelines, json_t *chart, unsigned bins);
