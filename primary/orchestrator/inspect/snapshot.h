/* A device's versions, settings and counters at one instant. */
#pragma once

#include "common/machine/device.h"
#include "common/plan/plan.h"

json_t *snapshot_take(const struct device *device);

/* The device's own versions, each after a comma: ", firmware 22.39.1002, driver mlx5_core". */
const char *snapshot_versions_text(const struct device *device);

/*
 * A snapshot with the link's errors, flaps, speed and PCIe besides, as census_take_line() reads it:
 * lines of "rdma|DEVICE/PORT|NAME|VALUE" and "net|INTERFACE|NAME|VALUE". Free it.
 */
GStrv snapshot_lines(const struct device *device);

/* Only what snapshot_pauses() needs, which is quicker. */
json_t *snapshot_take_pauses(const struct device *device);

/* Gives a whole snapshot the pause counters of such a reading, which may be NULL. */
void snapshot_set_pauses(json_t *snapshot, const json_t *reading);

/* An entry of a host's `snapshots`. Its device has only a name and a kind. */
struct snapshot_pair {
    struct device device;
    const json_t *before, *after;
};

struct snapshot_pair snapshot_pair_of(const json_t *entry);

/* The rows of pauses_between(), for every interface. */
json_t *snapshot_pauses(const json_t *before, const json_t *after, uint64_t link_bps);

/* One such row as the start of a sentence: "NIC cx (eth0) was paused on priority 3 for". */
struct error snapshot_describe_pause(const struct device *device, const json_t *row,
                                     uint64_t *paused_ns);

struct dcqcn_summary {
    const char *from;       /* where its DCQCN settings are read; NULL if nowhere */
    const char *why_unread; /* in that case */
    int64_t cnp_dscp;       /* -1: unknown */
};

struct dcqcn_summary snapshot_dcqcn(const struct device *device);

/*
 * Removes from a host's snapshots those of NICs that had no flow and were not paused, so that a
 * trace does not grow with the number of NICs times that of trials.
 */
void snapshots_prune(json_t *snapshots, const struct plan *plan, const struct testbed *testbed,
                     size_t host);
