/* A watcher's place in the live ring. It merges the streams, and counts what it missed. */
#pragma once

#include "common/trace/live_ring.h"

struct tap {
    struct live_ring *ring;
    uint64_t start_ns;                    /* of the trial that it follows */
    uint64_t now_ns;                      /* at the latest look */
    uint64_t next_rows[LIVE_STREAMS_MAX]; /* to be read, up to... */
    uint64_t end_rows[LIVE_STREAMS_MAX];  /* ...these, of the latest look */
    uint64_t dropped;
};

/* Asks the logger to feed the ring for a while longer. */
void tap_renew(struct tap *tap);

/* Notes how far the streams have come. False if they have gone on to another trial. */
bool tap_look(struct tap *tap);

/* Up to `room` records in order of time; 0 once all of the latest look are read. */
size_t tap_read(struct tap *tap, struct record *records, size_t room);

/* Goes on from that row. What it passes over counts as dropped. */
void tap_skip(struct tap *tap, uint32_t stream, uint64_t row);
