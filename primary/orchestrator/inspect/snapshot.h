/* A device's versions, settings and counters at one instant. */
#pragma once

#include "common/machine/device.h"

json_t *snapshot_take(const struct device *device);

/* Only what snapshot_pauses() needs, which is quicker. */
json_t *snapshot_take_pauses(const struct device *device);

/* The rows of pauses_between(), for every interface. */
json_t *snapshot_pauses(const json_t *before, const json_t *after, uint64_t link_bps);

/* How long the kernel may answer for hw_counters from its cache; 0 if the device has none. */
uint64_t snapshot_cache_ns(const struct device *device);

/* {device, settings, settings_from}, or in place of the last two, `settings_unread`: why. */
json_t *snapshot_settings(const struct device *device, size_t member);
