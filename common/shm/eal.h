/* Starts DPDK in a process of a named pipeline. */
#pragma once

#include "common/shm/control.h"
#include "common/util/runtime.h"

/* Distinct for each stage: EAL accepts duplicates, which corrupt per-lcore state. */
uint32_t eal_lcore(enum stage_kind kind, uint32_t lane);

/* PCI addresses, each with its driver's arguments. */
struct eal_devices {
    char names[HOST_PORTS_MAX][CONFIG_TEXT_MAX + 32];
    uint32_t count;
};

/* For the primary, before it starts: every process must probe the same devices, and no other. */
int eal_allow(const struct runtime *runtime, const struct eal_devices *devices, struct error *err);

/* `extra` is a NULL-terminated list of further EAL arguments. */
int eal_start(const struct runtime *runtime, uint32_t lcore, const char *const *extra,
              struct error *err);

/* Confines the calling thread to `core`, or with -1 to the host's `cores` on which none polls. */
int eal_pin(const struct control *control, int32_t core, struct error *err);
