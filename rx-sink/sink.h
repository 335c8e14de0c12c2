/* What a lane does with each frame that it receives: parse, record, keep QP state, tell tx. */
#pragma once

#include "common/shm/stage.h"
#include "rx-sink/arrival.h"
#include "rx-sink/checker.h"
#include "rx-sink/pause_timer.h"
#include "rx-sink/perftest_guard.h"
#include "rx-sink/prediction.h"
#include "rx-sink/qp_table.h"

#define SINK_BATCH 128U

struct sink {
    struct stage *stage;
    const struct plan *plan;
    struct plan_addresses addresses;
    struct qp_table table;
    struct tamper *tamper;
    struct perftest_guard *guard; /* only under perftest */
    struct pause_timer pauses;
    struct prediction predictions[PREDICTION_OPCODES];
    uint32_t likely_bth; /* where the last frame that was parsed for them had it */
    /* A predicted frame's record. Unlike a local, the compiler copies it whole. */
    struct record blank;
    bool takes_bursts;
    bool tells_first_packets;
    bool mixed; /* some of the records are not of sound frames of the plan's flows */
    uint64_t start_ns;
    uint64_t timer_ns;                /* when the first kept packet or coalesced ACK is due */
    uint64_t ack_timer_ns;            /* the latter alone */
    uint64_t event_ns;                /* no event may act before this */
    uint64_t bytes, frames, payloads; /* not yet counted */
    uint32_t record_count, event_count;
    struct record records[SINK_BATCH];
    struct lane_event events[SINK_BATCH];
    struct checker checker;
};

/* For the trial in the stage's plan. */
void sink_open(struct sink *sink, struct stage *stage);
void sink_close(struct sink *sink);

/* The frames from `first` up to `end`, in order of time. Returns how many took the fast path. */
uint32_t sink_take(struct sink *sink, uint8_t port, const struct arrivals *arrivals, uint32_t first,
                   uint32_t end);

/* The fast path, in burst.c. Returns how many frames it took from `first` on. */
uint32_t sink_take_burst(struct sink *sink, const struct prediction *middle, uint8_t port,
                         const struct arrivals *arrivals, uint32_t first, uint32_t end);

/* The departure time that ends a payload. */
static inline void sink_read_stamp(const uint8_t *frame, const struct roce_packet *parsed,
                                   struct record *record)
{
    uint32_t bytes = parsed->header.payload_bytes;

    if (bytes < PLAN_STAMP_BYTES)
        return;
    record->aux = load_be64(frame + parsed->layout.payload + bytes - PLAN_STAMP_BYTES);
    record->flags |= RECORD_STAMPED;
}

/* Puts the records and events so far on their rings. */
void sink_flush(struct sink *sink);

/* The rest is in delivery.c. A sound packet of that QP, whose record it completes. */
void sink_deliver(struct sink *sink, struct rx_qp *qp, const uint8_t *frame,
                  const struct roce_packet *parsed, struct record *record);

/* The same for responders' middle packets that rules must see, or that are out of turn. */
void sink_deliver_middles(struct sink *sink, struct record *records, uint32_t count);

void sink_tell_tx(struct sink *sink, struct lane_event event, uint8_t port, uint64_t time_ns);
void sink_flush_events(struct sink *sink);

/* Acts on the timers that are due by then. */
void sink_advance(struct sink *sink, uint64_t time_ns);
