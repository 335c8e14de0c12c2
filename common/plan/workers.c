#include "common/plan/workers.h"

#include <errno.h>
#include <stdio.h>

#define REQUESTS_MAX (1U << 22) /* outstanding in one group; each takes memory */
#define PROBE_BYTES 8U

int workers_place(struct plan *plan, struct plan_group *group, struct error *err)
{
    const struct flow_conf *conf = &group->conf;

    if (plan_group_emulates(plan, group, SIDE_REQUESTER))
        return error_set(err, -EINVAL,
                         "workers drive a NIC, but the tester sends flows \"%s\"; use role rp or "
                         "e2e, or leave out workers, batch and signal_every",
                         conf->name);
    if ((uint64_t)group->flow_count * conf->depth > REQUESTS_MAX)
        return error_set(err, -EINVAL,
                         "the workers of flows \"%s\" would keep over %u requests outstanding; "
                         "lower qps or depth",
                         conf->name, REQUESTS_MAX);
    group->first_worker = plan->worker_count;
    plan->worker_count += conf->senders * conf->workers;
    if (plan->worker_count > SCENARIO_WORKERS_MAX)
        return error_set(err, -EINVAL, "it has over %d workers in all; lower workers or senders",
                         SCENARIO_WORKERS_MAX);
    plan->slack_ns = 0; /* every microsecond of a request is accounted for */
    return 0;
}

int workers_check_phases(const struct plan *plan, struct error *err)
{
    for (const struct plan_phase *p = plan->phases; p < plan->phases + plan->phase_count; p++)
        for (uint32_t g = 0; g < plan->group_count; g++)
            if (p->has_rate && plan->groups[g].conf.workers &&
                plan_selects_group(plan, p->group, g))
                return error_set(err, -EINVAL,
                                 "a phase changes the rate of flows \"%s\", but workers keep one "
                                 "load; use a group for each load, with start and stop",
                                 plan->groups[g].conf.name);
    return 0;
}

bool workers_probe(const struct plan *plan, const struct plan_group *group, struct flow_conf *probe)
{
    const struct flow_conf *conf = &group->conf;
    uint64_t stop_ns = min_u64(conf->stop_ns, plan->duration_ns);
    uint32_t qps = (uint32_t)min_u64(conf->receivers, conf->qps); /* one for each path */

    if (!conf->workers || !plan_group_emulates(plan, group, SIDE_RESPONDER) ||
        stop_ns <= conf->start_ns || plan->group_count == SCENARIO_GROUPS_MAX ||
        plan->flow_count + conf->senders * qps > SCENARIO_QPS_MAX)
        return false;

    double bits =
        8.0 * (ROCE_HEADERS_MAX + ETHER_OVERHEAD_BYTES) * PLAN_PROBES * conf->senders * qps;
    double rate_bps = bits * 1e9 / (double)(stop_ns - conf->start_ns);
    double most_bps = (double)min_u64(plan->link_bps, max_u64(group->rate_bps, 1)) / 10;

    *probe = *conf;
    snprintf(probe->name, sizeof(probe->name), "path-%u", (unsigned)(group - plan->groups));
    probe->qps = qps;
    probe->reverse = !conf->reverse;
    probe->crowd = true;
    probe->open_loop = false;
    probe->workers = 0;
    probe->verb = ROCE_VERB_WRITE;
    probe->message_bytes = PROBE_BYTES;
    probe->messages = 2 * PLAN_PROBES;
    probe->rate = (struct rate){ RATE_SHARE, (rate_bps < most_bps ? rate_bps : most_bps) /
                                                 (double)plan->link_bps };
    probe->jitter = 0;
    probe->ecn = ROCE_ECT0;
    probe->window = 2 * PLAN_PROBES;
    probe->ack_coalesce = 1;
    probe->receives = CONFIG_ANY;
    return true;
}
