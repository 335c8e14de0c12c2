/*
 * With tester.pcap, tx and rx copy their frames to a spool file for each trial, which the
 * orchestrator merges. A trial that is run again replaces its spool. One thread at a time uses a
 * tap.
 */
#pragma once

#include <stdio.h>

#include "common/shm/control.h"

struct tap {
    FILE *spool; /* NULL while it is off */
    char *buffer;
    bool sent;
    uint32_t trial, snap_bytes;
    uint64_t limit_bytes;
    uint64_t bytes, earlier_bytes; /* of all trials so far, and of those before this one */
    uint64_t written_bytes;        /* `bytes` at the last write */
};

/* Once the trial's plan is there. */
int tap_begin(struct tap *tap, const struct control *control, const struct slot *slot,
              struct error *err);
int tap_end(struct tap *tap, struct error *err);

/* Only copies, provided that tap_spill() follows each batch. Fillers are left out. */
void tap_frame(struct tap *tap, uint32_t port, const struct rte_mbuf *frame, uint64_t time_ns);

/* Writes what has gathered, if that is much. */
void tap_spill(struct tap *tap);
