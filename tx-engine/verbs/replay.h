/*
 * Decides when a host's NICs post the requests of the plan's workload. Pure: times are arguments,
 * and count from the trial's start.
 */
#pragma once

#include "common/plan/workload.h"
#include "tx-engine/verbs/workload.h"

struct replay;

/* NULL if the plan has no workload. The plan must outlive it. */
struct replay *replay_open(const struct plan *plan, uint32_t host);
void replay_close(struct replay *replay);

/* Takes the next post that is due before `until_ns`. One that is overdue happens at `now_ns`. */
bool replay_take(struct replay *replay, uint64_t now_ns, uint64_t until_ns,
                 struct workload_post *post);

/* When a post is next due without a completion, or TIME_NEVER. */
uint64_t replay_wake_ns(const struct replay *replay);

/* Returns the number of the message that completed. A QP that failed posts no more. */
uint64_t replay_complete(struct replay *replay, uint32_t flow, uint64_t time_ns, bool failed);

void replay_receive(struct replay *replay, uint32_t flow, uint64_t time_ns);

/* Whether a request is under way, or waits for a message. */
bool replay_awaits(const struct replay *replay);

/* True once: when first asked after all of this host's requests have completed. */
bool replay_just_ended(struct replay *replay);
