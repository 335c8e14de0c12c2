#include "common/result/invariant.h"

#include <string.h>

#include "common/util/base.h"

/* By bit. */
static const char *const names[] = {
    "stimulus_rate",      "packet_spacing", "no_drops",   "link_rate",           "no_pause",
    "device_answered",    "run_completed",  "no_stall",   "clocks_aligned",      "lease_held",
    "recording_harmless", "no_restart",     "links_held", "timed_to_completion", "records_intact",
};

const char *invariant_name(unsigned invariants)
{
    return names[__builtin_ctz(invariants)];
}

unsigned invariant_named(const char *name)
{
    for (size_t bit = 0; bit < ARRAY_SIZE(names); bit++)
        if (!strcmp(name, names[bit]))
            return 1U << bit;
    return 0;
}
