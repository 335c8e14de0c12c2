/* Takes snapshots of a host's devices before and after each trial, and enforces limits.pause. */
#pragma once

#include "common/machine/device.h"
#include "common/protocol/message.h"

struct nic_monitor {
    struct device *devices; /* those that the kernel knows */
    size_t count;
    uint64_t link_bps, limit_ns;
    json_t *before;                  /* a snapshot of each, from `arm` until `drain` */
    json_t *closing;                 /* their pause counters as the trial ended, or NULL */
    uint64_t start_ns, next_poll_ns; /* the former on the primary's clock; 0 until it is known */
    struct error overpaused;         /* how this trial passed limits.pause, or "" */
};

void nic_monitor_open(struct nic_monitor *monitor, const struct testbed *testbed,
                      const struct host_conf *host);
void nic_monitor_close(struct nic_monitor *monitor);

/* Before the primary is told to arm. */
void nic_monitor_arm(struct nic_monitor *monitor);

/* Adds `overpaused` to the primary's answers, and `snapshots` to that to `drain`. */
void nic_monitor_add(struct nic_monitor *monitor, struct answer *answer);
