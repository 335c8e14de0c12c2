#include "analyzer/measures/rp/cnp_response.h"

#define SUSTAINED_CNPS_MIN 50U
#define SUSTAINED_PACKETS_MIN 300.0 /* that the earlier rate would send while the CNPs last */
#define PACKETS_PER_CNP_MAX 1000.0
#define BASELINE_PACKETS_MIN 30U
#define SLOWER_SHARE 0.75
#define PAUSE_SPACINGS 8.0

/* The mildest DCQCN that is allowed for. docs/fingerprint.md gives these limits. */
#define MILD_CUT_DEPTH 0.1
#define MILD_DECREASE_NS 16e3
#define MILD_ALPHA_TICK_NS 1e3 /* alpha follows the share of such ticks that hold a CNP */
#define MILD_HALF_LIFE_NS 600e3
#define MILD_INCREASE_NS 55e3
#define MILD_INCREASE_PACKETS 40.0 /* at the link's rate; it counts only on a slow link */
#define MILD_FLOOR_BPS 500e6
#define MILD_FLOOR_SHARE 0.1 /* of a slow link */
#define EXCESS_FACTOR 1.05
#define FULL_BURST_SHARE 0.9 /* of the link */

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

/* A gap between CNPs in which a healthy sender may recover. */
static double recovery_ns(const struct timeline *timeline, const struct source_trial *trial)
{
    double packet_ns = timeline_packet_bits(timeline) * 1e9 / (double)trial->plan->link_bps;

    return fmax(MILD_INCREASE_NS, MILD_INCREASE_PACKETS * packet_ns);
}

/* Only a train of CNPs with no such gap can show that a sender does not slow down. */
static bool response_to_longest_train(const struct timeline *timeline,
                                      const struct source_trial *trial, double stop_ns,
                                      struct response *longest)
{
    size_t end = timeline_cnp_index(timeline, stop_ns);
    double from_ns = 0, pause_ns = recovery_ns(timeline, trial);
    struct response train;

    *longest = (struct response){ 0 };
    for (size_t i = 1; i <= end; i++) {
        double last_ns = timeline_cnp_ns(timeline, i - 1), next_ns = timeline_cnp_ns(timeline, i);

        if (i < end && next_ns - last_ns < pause_ns)
            continue;
        if (response_within(timeline, from_ns, i < end ? last_ns + 1 : stop_ns, &train) &&
            train.until_ns - train.from_ns > longest->until_ns - longest->from_ns)
            *longest = train;
        from_ns = next_ns;
    }
    return longest->cnp_count;
}

/*
 * Runs the mildest DCQCN over the QP's CNPs. Its limit starts at the link's rate and returns there
 * whenever CNPs leave time for a step up. Its alpha falls at once, but rises slowly.
 */
bool exceeds_any_dcqcn(const struct timeline *timeline, const struct source_trial *trial,
                       double rate_bps, double from_ns, double until_ns)
{
    double link_bps = (double)trial->plan->link_bps, limit_bps = link_bps * (1 - MILD_CUT_DEPTH);
    double floor_bps = fmin(MILD_FLOOR_BPS, MILD_FLOOR_SHARE * link_bps);
    double cut_ns = timeline_cnp_ns(timeline, 0), slow_alpha = 1;
    double allowed = 0; /* the integral of the limit between the two times */

    for (size_t i = 1, last_cut = 0; cut_ns < until_ns; i++) {
        double time_ns = fmin(timeline_cnp_ns(timeline, i), until_ns), gap_ns = time_ns - cut_ns;
        double alpha = fmin((double)(i - last_cut) * MILD_ALPHA_TICK_NS / gap_ns, 1);

        if (gap_ns < MILD_DECREASE_NS && time_ns < until_ns)
            continue;
        if (gap_ns >= recovery_ns(timeline, trial))
            limit_bps = link_bps;
        allowed += fmax(limit_bps, floor_bps) * fmax(time_ns - fmax(cut_ns, from_ns), 0);
        slow_alpha = alpha + (slow_alpha - alpha) * exp2(-gap_ns / MILD_HALF_LIFE_NS);
        limit_bps *= 1 - MILD_CUT_DEPTH * fmin(alpha, slow_alpha);
        cut_ns = time_ns;
        last_cut = i;
    }
    return rate_bps * (until_ns - from_ns) > EXCESS_FACTOR * allowed;
}

/* A floor above the load leaves the mean rate alone, but still spaces the packets of a message. */
static bool bursts_slowed(const struct timeline *timeline, const struct response *response,
                          double link_bps)
{
    return timeline_burst_bps(timeline, 0, timeline_cnp_ns(timeline, 0)) >=
               FULL_BURST_SHARE * link_bps &&
           timeline_burst_bps(timeline, response->from_ns, response->until_ns) <
               SLOWER_SHARE * link_bps;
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
    if (!slowed && !response_to_longest_train(timeline, trial, stop_ns, response))
        return false;
    if (response_is_slower(response))
        return !timeline->refused;
    return exceeds_any_dcqcn(timeline, trial, response->during_bps, response->from_ns,
                             response->until_ns) &&
           !bursts_slowed(timeline, response, (double)trial->plan->link_bps);
}

bool response_is_slower(const struct response *response)
{
    return response->during_bps < SLOWER_SHARE * response->before_bps;
}

void sender_report_not_dcqcn(struct result *result, enum parameter_id check, const char *device,
                             const char *summary, const char *evidence)
{
    struct finding finding = check_finding(check, device, evidence);

    if (check == RP_HEEDS_CNP)
        result_rests_on(result, INVARIANTS_MEAN_RATE);
    result_flag(result, parameter_topic(check, device), false);
    for (enum parameter_id id = 0; id < PARAMETER_COUNT; id++)
        if (parameters[id].role == ROLE_RP && parameters[id].of_cnps)
            result_undetermined(result, parameter_topic(id, device),
                                check == RP_HEEDS_CNP ? "the sender does not slow down on CNPs"
                                                      : "the sender does not behave like DCQCN");
    finding.summary = summary ? summary : finding.summary;
    result_finding(result, finding);
}

bool sender_ignores_cnps(const struct timelines *timelines, struct result *result)
{
    const struct timeline *unmoved = NULL;
    struct response response, kept;

    TIMELINES_FOREACH (timeline, timelines) {
        if (!sender_response(timeline, timelines, &response))
            continue;
        if (response_is_slower(&response)) {
            result_rests_on(result, result->rests_on | INVARIANTS_SLOWDOWN);
            result_flag(result, timeline_topic(timeline, RP_HEEDS_CNP, result), true);
            return false;
        }
        unmoved = timeline;
        kept = response;
    }
    if (unmoved)
        sender_report_not_dcqcn(
            result, RP_HEEDS_CNP, timeline_device(unmoved, result->trial), NULL,
            textf("A QP sent %s before its first CNP, and still %s while the later half of %zu "
                  "CNPs went to it.",
                  quantity(kept.before_bps, "bit/s"), quantity(kept.during_bps, "bit/s"),
                  kept.cnp_count));
    return unmoved != NULL;
}
