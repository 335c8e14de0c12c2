/* The part of a plan that concerns groups with `workers`. */
#pragma once

#include "common/plan/plan.h"

#define PLAN_PROBES 48U /* round trips of each sender's path, while its workers run */

/* Gives the group's workers their numbers. Fails when the plan cannot run them. */
int workers_place(struct plan *plan, struct plan_group *group, struct error *err);

/* Fails if a phase would change the load of workers. */
int workers_check_phases(const struct plan *plan, struct error *err);

/*
 * The flows on which the emulator times the path to a group's NICs, which answer without their
 * hosts. False if it is not the group's peer, or the plan has no room for them.
 */
bool workers_probe(const struct plan *plan, const struct plan_group *group,
                   struct flow_conf *probe);

/* The plan's number of the worker that polls this flow's completions. */
static inline uint32_t workers_owner(const struct plan *plan, uint32_t flow)
{
    const struct plan_group *group = &plan->groups[plan->flows[flow].group];
    uint32_t nth = flow - group->first_flow, workers = group->conf.workers;

    return group->first_worker + nth / group->conf.qps * workers + nth % group->conf.qps % workers;
}

/* How many of a sender's QPs its `nth` worker posts on: those from `nth % qps`, `workers` apart. */
static inline uint32_t workers_qps(const struct flow_conf *conf, uint32_t nth)
{
    return conf->qps < conf->workers ? 1 : (conf->qps - nth + conf->workers - 1) / conf->workers;
}

/* Whether a QP's message of that number asks for a completion. */
static inline bool workers_signal(const struct flow_conf *conf, uint64_t message)
{
    return (message + 1) % conf->signal_every == 0 || message + 1 == conf->messages;
}
