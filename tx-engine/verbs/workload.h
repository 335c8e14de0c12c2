/*
 * Decides which of a host's NIC requesters posts a message, and when. Pure: times are arguments,
 * and count from the trial's start.
 */
#pragma once

#include <sys/queue.h>

#include "common/plan/plan.h"

struct workload_qp {
    STAILQ_ENTRY(workload_qp) link;
    uint64_t posted, completed;
    bool live;   /* ours, not failed, and with messages left to post */
    bool queued; /* in its group's `ready` */
};

/*
 * A paced group has slots, one message time apart at a sender's rate. In each, every sender offers
 * a message to its next QP; a QP that is at its depth loses that turn.
 */
struct workload_group {
    STAILQ_HEAD(, workload_qp) ready; /* holds every live QP that is below its depth */
    uint32_t live_qps;
    uint64_t message_wire_bytes;
    uint64_t rate_bps;
    uint64_t since_ns; /* when that rate took effect */
    uint64_t gap_ps, slot_ps;
    uint64_t last_slot_ps; /* TIME_NEVER before the first */
    uint32_t turn_sender, turn_qp;
};

struct workload {
    const struct plan *plan;
    uint64_t now_ns; /* never falls, so posts come in order of time */
    uint32_t next_phase;
    uint32_t next_group; /* wins a tie, so that busy groups take turns */
    struct workload_group groups[SCENARIO_GROUPS_MAX];
    struct workload_qp qps[SCENARIO_QPS_MAX];
};

struct workload_post {
    uint64_t time_ns;
    uint64_t message; /* its number in the flow */
    uint32_t flow;
    /* Only in a replay: */
    const struct request_conf *request;
    bool held; /* by limits.rate */
};

/* The plan must outlive the workload. */
void workload_start(struct workload *workload, const struct plan *plan, uint32_t host);

/* Takes the next post that is due before `until_ns`. One that is overdue happens at `now_ns`. */
bool workload_take(struct workload *workload, uint64_t now_ns, uint64_t until_ns,
                   struct workload_post *post);

/* The earliest time at which a post may be due without a completion, or TIME_NEVER. */
uint64_t workload_wake_ns(const struct workload *workload);

/* Returns the number of the message that completed. A QP that failed posts no more. */
uint64_t workload_complete(struct workload *workload, uint32_t flow, bool failed);
