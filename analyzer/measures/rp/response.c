#include "analyzer/measures/rp/response.h"

#include <math.h>

#define SUSTAINED_CNPS_MIN 50U
#define SUSTAINED_PACKETS_MIN 300.0 /* that the earlier rate would send while the CNPs last */
#define PACKETS_PER_CNP_MAX 1000.0
#define BASELINE_PACKETS_MIN 30U
#define SLOWER_SHARE 0.75
#define PAUSE_SPACINGS 8.0
#define ALPHA_GAIN (1.0 / 256) /* what a CNP adds to alpha: g of the DCQCN paper (SIGCOMM 2015) */
/* Of a mild sender, for a testbed that declares none. */
#define MILD_FIRST_CUT 0.8
#define MILD_HALF_LIFE_NS 100e3
#define MILD_DECREASE_NS 4e3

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

/* Such a rule's CNPs pause only when the tester stalls, which is no break in the train. */
static bool never_pauses(const struct plan_rule *rule)
{
    return rule->period_ns || (!rule->time_count && rule->psn == CONFIG_ANY &&
                               rule->round == CONFIG_ANY && !rule->limit);
}

/* `longest` starts as all zero. */
static void keep_longer(const struct timeline *timeline, double from_ns, double until_ns,
                        struct response *longest)
{
    struct response train;

    if (response_within(timeline, from_ns, until_ns, &train) &&
        train.until_ns - train.from_ns > longest->until_ns - longest->from_ns)
        *longest = train;
}

static void split_at_pauses(const struct timeline *timeline, double from_ns, double until_ns,
                            struct response *longest)
{
    size_t first = timeline_cnp_index(timeline, from_ns);
    size_t end = timeline_cnp_index(timeline, until_ns);
    double pause_ns;

    if (end <= first)
        return;
    pause_ns = PAUSE_SPACINGS *
               (timeline_cnp_ns(timeline, end - 1) - timeline_cnp_ns(timeline, first)) /
               (double)(end - first);
    for (size_t i = first + 1; i < end; i++) {
        double last_ns = timeline_cnp_ns(timeline, i - 1), next_ns = timeline_cnp_ns(timeline, i);

        if (next_ns - last_ns > pause_ns) {
            keep_longer(timeline, from_ns, last_ns + 1, longest);
            from_ns = next_ns;
        }
    }
    keep_longer(timeline, from_ns, until_ns, longest);
}

/* A healthy sender recovers between trains, so only an unbroken one shows that it does not slow. */
static bool response_to_longest_train(const struct timeline *timeline, const struct plan *plan,
                                      double stop_ns, struct response *response)
{
    *response = (struct response){ 0 };
    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count;
         rule++) {
        double from_ns = (double)rule->from_ns, until_ns = fmin((double)rule->until_ns, stop_ns);

        if (draws_cnps(plan, rule, timeline))
            (never_pauses(rule) ? keep_longer : split_at_pauses)(timeline, from_ns, until_ns,
                                                                 response);
    }
    return response->cnp_count;
}

static double declared_or(const struct source_trial *trial, enum parameter_id id, double fallback)
{
    struct value value = parameter_declared(&parameters[id], &trial->testbed->declared);

    return value.kind ? value.number : fallback;
}

bool response_would_show_cut(double rate_bps, const struct source_trial *trial)
{
    double kept = declared_or(trial, RP_FIRST_CUT, MILD_FIRST_CUT);

    return rate_bps >= (1 + kept) / 2 * (double)trial->plan->link_bps;
}

/*
 * The most that DCQCN's limiter would allow in the response's time. It starts at the link's rate,
 * and sparse CNPs cut little: alpha fades between them, or the rate even steps up again.
 */
static double healthy_limit_bps(const struct timeline *timeline, const struct response *response,
                                const struct source_trial *trial)
{
    double link_bps = (double)trial->plan->link_bps;
    double packet_ns = timeline_packet_bits(timeline) * 1e9 / link_bps;
    double step_ns = declared_or(trial, RP_INCREASE_PERIOD, PACKETS_PER_CNP_MAX * packet_ns);
    double decrease_ns = declared_or(trial, RP_DECREASE_PERIOD, MILD_DECREASE_NS);
    double half_life_ns = declared_or(trial, RP_ALPHA_HALF_LIFE, MILD_HALF_LIFE_NS);
    double kept = declared_or(trial, RP_FIRST_CUT, MILD_FIRST_CUT);
    double most_bps = declared_or(trial, RP_MIN_RATE, 0), limit_bps = link_bps * kept;
    double cut_ns = timeline_cnp_ns(timeline, 0), alpha = 0;

    for (size_t i = 1; cut_ns < response->until_ns; i++) {
        double time_ns = fmin(timeline_cnp_ns(timeline, i), response->until_ns);

        if (time_ns - cut_ns < decrease_ns && time_ns < response->until_ns)
            continue;
        if (time_ns - cut_ns >= step_ns)
            limit_bps = link_bps;
        if (time_ns > response->from_ns)
            most_bps = fmax(most_bps, limit_bps);
        alpha = fmin(alpha * exp2((cut_ns - time_ns) / half_life_ns) + ALPHA_GAIN, 1);
        limit_bps *= 1 - alpha * (1 - kept);
        cut_ns = time_ns;
    }
    return most_bps;
}

bool sender_response(const struct timeline *timeline, const struct timelines *timelines,
                     struct response *response)
{
    const struct source_trial *trial = timelines->trial;
    double stop_ns;
    bool slowed;

    if (timeline->cnps.count < SUSTAINED_CNPS_MIN ||
        timeline_index(timeline, timeline_cnp_ns(timeline, 0)) < BASELINE_PACKETS_MIN)
        return false;
    stop_ns = timeline_stop_ns(timeline, timelines);
    slowed = response_within(timeline, 0, stop_ns, response) && response_is_slower(response);
    if (!slowed && !response_to_longest_train(timeline, trial->plan, stop_ns, response))
        return false;
    if (response_is_slower(response))
        return !timeline->refused;
    return healthy_limit_bps(timeline, response, trial) < SLOWER_SHARE * response->before_bps;
}

bool response_is_slower(const struct response *response)
{
    return response->during_bps < SLOWER_SHARE * response->before_bps;
}
