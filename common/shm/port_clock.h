/* A port's clock on the host's, and what rx has seen of the two. */
#pragma once

#include <stdatomic.h>

#include "common/util/base.h"

/*
 * ns = base_ns + (ticks - base_ticks) * ns_per_tick. The primary sets it between trials. Within
 * one it only nudges base_ns, to follow a drift.
 */
struct port_clock {
    uint64_t base_ticks;
    _Atomic uint64_t base_ns;
    double ns_per_tick;
};

/* From a frame's time to the NIC's word that it has left, at most: two trips over PCIe. */
#define PORT_COMPLETION_NS (5 * NS_PER_US)

/* A frame with that timestamp had arrived by that time of the host's. */
struct sighting {
    uint64_t ticks, seen_ns;
};

#define SIGHTINGS_KEPT 256U
#define SIGHTING_GAP_NS (250 * NS_PER_US)

/* Writer: the first lane's rx. Sighting n lies at n % SIGHTINGS_KEPT. */
struct sightings {
    _Atomic uint32_t count; /* releases the sightings before it */
    struct sighting kept[SIGHTINGS_KEPT];
};
