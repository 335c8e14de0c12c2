/* The host's DPDK ports, with their RX pools and TX templates. */
#pragma once

#include "primary/primary.h"

int ports_open(struct primary *primary, struct error *err);

/* Safe after a failed or missing open. */

/* Ports that were `shared` are only stopped, since a stage that outlives us may still poll them. */
void ports_close(struct primary *primary, bool shared);

/* Ties each pcap port's timestamps to the host's clock anew. Only between trials. */
void ports_align_clocks(struct primary *primary);

static inline const char *pacer_name(enum pacer pacer)
{
    static const char *const names[] = { "auto", "timestamp", "filler", "clock" };

    return names[pacer];
}
