/* Starts DPDK in a process of a named pipeline. */
#pragma once

#include "common/shm/control.h"
#include "common/util/runtime.h"

/* Distinct for each stage: EAL accepts duplicates, which corrupt per-lcore state. */
uint32_t eal_lcore(enum stage_kind kind, uint32_t lane);

/*
 * For the primary, before it starts: every process must probe the same devices, and no other.
 * `devices` has a line for each PCI address, with its driver's arguments.
 */
int eal_allow(const struct runtime *runtime, const char *devices, struct error *err);

/* `extra` is a NULL-terminated list of further EAL arguments. */
int eal_start(const struct runtime *runtime, uint32_t lcore, const char *const *extra,
              struct error *err);
