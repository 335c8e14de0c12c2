/*
 * Watches the QPs of a NIC that stock perftest drives. An operator typed that command, so only the
 * wire shows whether it fits the scenario and keeps to the testbed's limits.
 */
#pragma once

#include "common/plan/perftest.h"
#include "common/shm/stage.h"
#include "rx-sink/qp_table.h"

struct guard_flow {
    uint64_t reached; /* packets that were seen, or confirmed if the requester is ours */
    uint8_t perftest; /* its index, plus 1; 0: not watched */
};

struct perftest_guard {
    struct control *control;
    struct perftest_watch *watch;
    uint64_t message_wire_bytes[PLAN_PERFTESTS_MAX];
    uint32_t accounts[PLAN_PERFTESTS_MAX]; /* of the allowance: one for each NIC */
    uint64_t queue_bytes; /* what the send queues hold: a NIC may send that much at once */
    struct error fault;   /* the first; "" if none */
    struct guard_flow flows[];
};

/* NULL if no perftest is in the plan. g_free() closes it. */
struct perftest_guard *perftest_guard_open(struct stage *stage);

/* For each sound packet to one of our QPs. False from the first fault on. */
bool perftest_guard_packet(struct perftest_guard *guard, const struct rx_qp *qp,
                           const struct roce_header *header, uint64_t time_ns);
