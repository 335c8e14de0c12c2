/* A watcher's place in the live ring. It merges the streams, and counts what it missed. */
#pragma once

#include "common/trace/live_ring.h"

struct ring_reader {
    struct live_ring *ring;
    uint64_t start_ns;                    /* of the trial that it follows */
    uint64_t now_ns;                      /* at the latest look */
    uint64_t next_rows[LIVE_STREAMS_MAX]; /* to be read, up to... */
    uint64_t end_rows[LIVE_STREAMS_MAX];  /* ...these, of the latest look */
    uint64_t dropped;
};

/* Asks the logger to feed the ring for a while longer. */
void ring_reader_renew(struct ring_reader *reader);

/* Notes how far the streams have come. False if they have gone on to another trial. */
bool ring_reader_look(struct ring_reader *reader);

/* Up to `room` records in order of time; 0 once all of the latest look are read. */
size_t ring_reader_read(struct ring_reader *reader, struct record *records, size_t room);

/* Goes on from that row. What it passes over counts as dropped. */
void ring_reader_skip(struct ring_reader *reader, uint32_t stream, uint64_t row);
