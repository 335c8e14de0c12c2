/*
 * Where a device has both roles (a NIC in e2e, a port in cp), the scenario's numbers may name it
 * for both ends of a flow. One of those ends is then moved to a device that is idle.
 */
#pragma once

#include "common/plan/plan.h"

#define PARTNER_NUMBERS (2 * SCENARIO_SENDERS_MAX) /* the highest first one, and as many more */

/* By the scenario's number: the device that plays it, counted among those with the role. */
struct partners {
    uint16_t senders[PARTNER_NUMBERS], receivers[PARTNER_NUMBERS];
};

/* Only numbers that would pair a device with itself change, and only if a device is idle. */
void partners_choose(const struct scenario *scenario, const struct testbed *testbed,
                     struct partners *partners);

static inline bool partners_are_one(const struct plan_end *a, const struct plan_end *b)
{
    return a->emulated == b->emulated && a->host == b->host && a->device == b->device;
}

/* Whether a device may be its own partner. */
static inline bool partners_may_loop(const struct scenario *scenario, const struct testbed *testbed)
{
    /* Alone in the lab's guest, Soft-RoCE has nobody else to talk to, and loops back. */
    return scenario->loops_back || (testbed->kind == TESTBED_LAB && testbed->host_count == 1);
}
