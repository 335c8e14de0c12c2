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
struct clock_sample {
    uint64_t ticks, seen_ns;
};

#define CLOCK_SAMPLES_KEPT 256U
#define CLOCK_SAMPLE_GAP_NS (250 * NS_PER_US)

/* Writer: the first lane's rx. Sample n lies at n % CLOCK_SAMPLES_KEPT. */
struct clock_samples {
    _Atomic uint32_t count; /* releases the samples before it */
    struct clock_sample kept[CLOCK_SAMPLES_KEPT];
};
