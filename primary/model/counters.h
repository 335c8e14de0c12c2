/* What a port or a NIC counts of its link, by priority, as an mlx5 function does. */
#pragma once

#include <jansson.h>

#include "primary/model/packet.h"

struct priority_counts {
    uint64_t wire_bytes, packets, discards, pauses;
    uint64_t paused_ps, until_ps; /* the former includes what is still to come, up to the latter */
};

struct link_counts {
    struct priority_counts rx[PAUSE_PRIORITIES], tx[PAUSE_PRIORITIES];
};

void counts_add_pause(struct priority_counts direction[], const struct pause_frame *pause,
                      uint64_t time_ps, uint64_t link_bps);

static inline void counts_add_packet(struct priority_counts direction[],
                                     const struct packet *packet, uint64_t time_ps,
                                     uint64_t link_bps)
{
    struct priority_counts *counts = &direction[packet_priority(packet)];

    if (packet->kind == PACKET_PAUSE) {
        counts_add_pause(direction, &packet->pause, time_ps, link_bps);
        return;
    }
    counts->wire_bytes += packet->wire_bytes;
    counts->packets++;
}

/* Adds what `counts` holds at that time. */
void counts_sum(struct link_counts *sum, const struct link_counts *counts, uint64_t now_ps);

/* A snapshot as `anytest host` takes one of a real device, but for its `paused`. */
json_t *counts_snapshot(const char *name, bool is_nic, const struct link_counts *before,
                        const struct link_counts *after);
