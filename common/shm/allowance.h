/*
 * The testbed's limits, as the stages that send enforce them: on what actually leaves, replies and
 * fillers included, whatever the plan promised. They are those that the primary was started with.
 */
#pragma once

#include "common/shm/stage.h"

/* A NIC's place among the accounts, which begin with the ports'. */
static inline uint32_t allowance_of_nic(uint32_t nic)
{
    return HOST_PORTS_MAX + nic;
}

/* When the stimulus must end. */
static inline uint64_t allowance_stop_ns(const struct control *control)
{
    uint64_t limit_ns = control->limits.duration_ns;

    return limit_ns ? min_u64(control->trial.stop_ns, control->trial.start_ns + limit_ns)
                    : control->trial.stop_ns;
}

/* Books bytes to an account, which all lanes share. */
void allowance_spend(struct control *control, uint32_t account, uint64_t wire_bytes,
                     uint64_t now_ns);

/*
 * Whether one of `count` accounts is more than `burst_bytes` and a millisecond ahead of limits.rate
 * at the window's end. If so, the stage must send nothing, and its wake_ns is set.
 */
bool allowance_is_spent(struct stage *stage, uint32_t first, uint32_t count, uint64_t burst_bytes,
                        struct window window);
