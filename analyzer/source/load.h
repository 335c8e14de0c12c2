/* The load that a plan asks of the tester's own senders. */
#pragma once

#include <stdint.h>

struct plan;

/* The wire bytes of the plan's largest frame. */
uint32_t load_frame_bytes(const struct plan *plan);

/* One such frame's time on the link, rounded up. */
uint64_t load_frame_ns(const struct plan *plan);

/* The wire bytes asked of a group before `until_ns`; 0 for a sequence, or when a NIC sends. */
double load_requested_bytes(const struct plan *plan, uint32_t group, uint64_t until_ns);
