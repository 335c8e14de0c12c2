/* The state of two_taps.c, and its last step. */
#pragma once

#include "analyzer/source/capture/pairing.h"
#include "analyzer/source/capture/taps/sight.h"

struct two_taps {
    struct taps taps;
    struct direction_table pairs, addresses, hosts;
    uint32_t place; /* of the latest frame */
    struct pairing *pairing;
    struct capture_notes *notes;
    struct clock_line *host_clocks;
    struct tap_id pausers[PAUSERS_MAX];
};

/* Puts the kept sights on one clock, counts what became of them, and sets notes->taps. */
void two_taps_align(struct two_taps *all);
