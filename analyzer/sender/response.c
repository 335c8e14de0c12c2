#include "analyzer/sender/response.h"

#include <math.h>

#define SUSTAINED_CNPS_MIN 50U
#define SUSTAINED_PACKETS_MIN 300.0 /* that the earlier rate would send while the CNPs last */
#define PACKETS_PER_CNP_MAX 1000.0
#define BASELINE_PACKETS_MIN 30U
#define SLOWER_SHARE 0.75
#define PAUSE_SPACINGS 8.0

/* Judges by the CNPs that went out in a stretch of time. */
static bool response_within(const struct timeline *timeline, double from_ns, double until_ns,
                            struct response *response)
{
    size_t first = timeline_cnp_index(timeline, from_ns);
    size_t count = timeline_cnp_index(timeline, until_ns) - first;
    double first_ns = timeline_cnp_ns(timeline, first), last_ns, packets;

    if (until_ns <= from_ns || count < SUSTAINED_CNPS_MIN)
        return false;
    /* CNPs that go on without a break last to the very end. */
    last_ns = timeline_cnp_ns(timeline, first + count - 1);
    if (timeline_cnp_ns(timeline, first + count) - last_ns <=
        PAUSE_SPACINGS * (last_ns - first_ns) / (double)count)
        last_ns = until_ns;
    *response = (struct response){
        .before_bps =
            timeline_rate_bps(timeline, timeline_first_ns(timeline), timeline_cnp_ns(timeline, 0)),
        .during_bps = timeline_rate_bps(timeline, (first_ns + last_ns) / 2, last_ns),
        .from_ns = (first_ns + last_ns) / 2,
        .until_ns = last_ns,
        .cnp_count = count,
    };
    packets = response->before_bps * (last_ns - first_ns) / 1e9 / timeline_packet_bits(timeline);
    return packets >= SUSTAINED_PACKETS_MIN && packets <= PACKETS_PER_CNP_MAX * (double)count;
}

static bool draws_cnps(const struct plan *plan, const struct plan_rule *rule,
                       const struct timeline *timeline)
{
    return (rule->action == ACTION_CNP || rule->action == ACTION_MARK) &&
           plan_selects_group(plan, rule->group, plan->flows[timeline->flow].group) &&
           (rule->flow == CONFIG_ANY || rule->flow == timeline->flow - timeline->group->first_flow);
}

/* Narrows a rule's time to its list of times, if it has one. False if the list pauses. */
static bool runs_evenly(const struct plan *plan, const struct plan_rule *rule, double *from_ns,
                        double *until_ns)
{
    const uint64_t *times_ns = &plan->times_ns[rule->first_time];
    uint64_t longest_ns = 0;

    if (!rule->time_count)
        return true;
    *from_ns = fmax(*from_ns, (double)times_ns[0]);
    *until_ns = fmin(*until_ns, (double)times_ns[rule->time_count - 1]);
    for (uint32_t i = 1; i < rule->time_count; i++)
        longest_ns = max_u64(longest_ns, times_ns[i] - times_ns[i - 1]);
    return (double)longest_ns * rule->time_count <=
           PAUSE_SPACINGS * (double)(times_ns[rule->time_count - 1] - times_ns[0]);
}

/*
 * A healthy sender recovers between trains of CNPs, so only an unbroken one can show that it does
 * not slow down. The plan tells where they break: in the records a stalled tester looks the same.
 */
static bool response_to_longest_train(const struct timeline *timeline, const struct plan *plan,
                                      double stop_ns, struct response *response)
{
    double longest_ns = 0;

    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count;
         rule++) {
        double from_ns = (double)rule->from_ns, until_ns = fmin((double)rule->until_ns, stop_ns);
        struct response train;

        if (!draws_cnps(plan, rule, timeline) || !runs_evenly(plan, rule, &from_ns, &until_ns) ||
            !response_within(timeline, from_ns, until_ns, &train) ||
            train.until_ns - train.from_ns <= longest_ns)
            continue;
        longest_ns = train.until_ns - train.from_ns;
        *response = train;
    }
    return longest_ns > 0;
}

/* A QP that is at the sender's floor already has nothing to give. */
static bool had_rate_to_give(const struct response *response, const struct testbed *testbed)
{
    struct device_value floor_bps;

    return !declared_value(&testbed->declared, "rp.min_rate", &floor_bps) ||
           floor_bps.number < SLOWER_SHARE * response->before_bps;
}

bool sender_response(const struct timeline *timeline, const struct timelines *timelines,
                     struct response *response)
{
    const struct source_trial *trial = timelines->trial;
    double stop_ns = timeline_stop_ns(timeline, timelines);
    bool slowed;

    if (timeline_index(timeline, timeline_cnp_ns(timeline, 0)) < BASELINE_PACKETS_MIN)
        return false;
    slowed = response_within(timeline, 0, stop_ns, response) && response_is_slower(response);
    if (!slowed && !response_to_longest_train(timeline, trial->plan, stop_ns, response))
        return false;
    return response_is_slower(response) ? !timeline->refused
                                        : had_rate_to_give(response, trial->testbed);
}

bool response_is_slower(const struct response *response)
{
    return response->during_bps < SLOWER_SHARE * response->before_bps;
}
