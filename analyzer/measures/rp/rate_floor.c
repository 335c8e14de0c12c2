/* Whether sustained CNPs slow a sender, to what floor, and which other QPs they slow with it. */
#include "analyzer/measures/rp/cnp_response.h"

#define FLOOR_PACKETS_MIN 12U
#define FLOOR_SYSTEMATIC 0.002
#define FLOOR_WIDEST 0.04
#define UNMOVED_SHARE 0.9
#define CHART_BINS 500U
#define CHART_QPS_MAX 8U

/* The floor is the rate of the later half, if both its quarters agree. */
static void report_min_rate(const struct timeline *timeline, const struct response *response,
                            json_t *chart, struct result *result)
{
    struct topic topic = timeline_topic(timeline, RP_MIN_RATE, result);
    size_t first = timeline_index(timeline, response->from_ns);
    size_t end = timeline_index(timeline, response->until_ns), middle = (first + end) / 2;
    struct plateau whole;
    double drift_bps, margin_bps;
    json_t *points;

    exhibit_chart(result, RP_MIN_RATE, chart, ON_Y(1));
    exhibit_seen(result, RP_MIN_RATE,
                 textf("%zu CNPs took it from %s to %s.", response->cnp_count,
                       quantity(response->before_bps, "bit/s"),
                       quantity(response->during_bps, "bit/s")));
    if (end - first < FLOOR_PACKETS_MIN) {
        double most_bps = (FLOOR_PACKETS_MIN + 1) * timeline_packet_bits(timeline) * 1e9 /
                          (response->until_ns - response->from_ns);

        result_bound(result, topic, NAN, result->trial->searched ? NAN : ceil(most_bps),
                     "too few packets came at the floor; send CNPs for longer");
        return;
    }
    whole = plateau_over(timeline, first, end, 0);
    drift_bps = fabs(plateau_over(timeline, first, middle, 0).rate_bps -
                     plateau_over(timeline, middle, end, 0).rate_bps);
    margin_bps = student_t95(end - first - 2) * whole.error_bps + 2 * drift_bps +
                 FLOOR_SYSTEMATIC * whole.rate_bps;
    if (!(2 * margin_bps <= sender_widest(result, FLOOR_WIDEST) * whole.rate_bps)) {
        result_bound(result, topic, NAN, ceil(response->during_bps * (1 + FLOOR_WIDEST)),
                     "the rate had not settled; send CNPs for longer, or more often");
        return;
    }
    result_figure(result, topic, estimate_around(round(whole.rate_bps), ceil(margin_bps)));
    result_headline(result, textf("sustained CNPs hold the sender NIC at %s",
                                  quantity(whole.rate_bps, "bit/s")));
    points = chart_curve(chart, topic.key, CHART_FIT);
    chart_point(points, whole.from_ns, round(whole.rate_bps));
    chart_point(points, whole.until_ns, round(whole.rate_bps));
}

/* How QPs of the same NIC and class fared that got no CNP. */
struct other_qps {
    unsigned count, slowed, unmoved;
};

static struct other_qps watch_other_qps(const struct timeline *target,
                                        const struct response *response,
                                        const struct timelines *timelines, bool same_address)
{
    const struct source_trial *trial = timelines->trial;
    const struct trace_flow *own = &trial->flows[target->flow];
    struct other_qps seen = { 0 };

    TIMELINES_FOREACH (other, timelines) {
        const struct trace_flow *flow = &trial->flows[other->flow];
        struct response theirs = *response;

        if (!other->departures.count || other->cnps.count || other->refused ||
            flow->sender != own->sender || other->group->conf.dscp != target->group->conf.dscp ||
            (flow->receiver == own->receiver) != same_address ||
            timeline_first_ns(other) >= timeline_cnp_ns(target, 0) ||
            timeline_stop_ns(other, timelines) < response->until_ns)
            continue;
        theirs.before_bps =
            timeline_rate_bps(other, timeline_first_ns(other), timeline_cnp_ns(target, 0));
        theirs.during_bps = timeline_rate_bps(other, response->from_ns, response->until_ns);
        seen.count++;
        seen.slowed += response_is_slower(&theirs);
        seen.unmoved += theirs.during_bps >= UNMOVED_SHARE * theirs.before_bps;
    }
    return seen;
}

/* False if no other QP went to the same address, so that the trial does not ask. */
static bool report_scope(const struct timeline *target, const struct response *response,
                         const struct timelines *timelines, struct result *result)
{
    struct other_qps near = watch_other_qps(target, response, timelines, true);
    struct other_qps far = watch_other_qps(target, response, timelines, false);
    struct topic topic = timeline_topic(target, RP_LIMITER_SCOPE, result);

    if (!near.count)
        return false;
    exhibit_seen(result, RP_LIMITER_SCOPE,
                 textf("%u of %u QPs to the same address slowed down with it, and %u of %u to "
                       "other addresses.",
                       near.slowed, near.count, far.slowed, far.count));
    if (far.unmoved < far.count) {
        result_undetermined(result, topic, "QPs to other addresses slowed down too");
        result_headline(result, "CNPs to one QP also slow QPs to other addresses");
    } else if (near.unmoved == near.count) {
        result_choice(result, topic, "qp");
        result_headline(result, "CNPs to one QP leave the others alone");
    } else if (near.slowed == near.count) {
        result_choice(result, topic, "dest_ip");
        result_headline(result, "CNPs to one QP slow all QPs to the same address");
    } else {
        result_undetermined(result, topic, "only some of the QPs to the same address slowed down");
    }
    return true;
}

static json_t *draw(const struct timelines *timelines, struct result *result)
{
    json_t *chart =
        chart_add(result, "Rate under sustained CNPs", "Each QP's rate.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "rate", "bit/s", true });
    unsigned drawn = 0;

    TIMELINES_FOREACH (timeline, timelines)
        if (timeline->departures.count && drawn++ < CHART_QPS_MAX)
            timeline_draw(timeline, chart, timeline_first_ns(timeline), timeline_last_ns(timeline),
                          0, CHART_BINS);
    exhibit_chart(result, RP_LIMITER_SCOPE, chart, NOWHERE);
    exhibit_chart(result, RP_HEEDS_CNP, chart, NOWHERE);
    return chart;
}

void response_observe(const struct timeline *timeline, const struct response *response,
                      struct result *result)
{
    result_observed(result, "rate_floor",
                    json_pack("{so so so}", "before_bps", number_json(round(response->before_bps)),
                              "during_bps", number_json(round(response->during_bps)), "burst_bps",
                              number_json(round(
                                  timeline_burst_bps(timeline, 0, timeline_cnp_ns(timeline, 0))))));
}

/* Whether another QP of its NIC sent to the same address meanwhile, and may share its limiter. */
static bool may_share_floor(const struct timeline *timeline, const struct response *response,
                            const struct timelines *timelines)
{
    const struct trace_flow *flows = timelines->trial->flows, *own = &flows[timeline->flow];

    TIMELINES_FOREACH (other, timelines)
        if (other != timeline && flows[other->flow].sender == own->sender &&
            flows[other->flow].receiver == own->receiver &&
            timeline_index(other, response->from_ns) < timeline_index(other, response->until_ns))
            return true;
    return false;
}

/* A light load, as under limits.rate, comes in bursts, and the first passes for a higher rate. */
static bool is_held_by_load(const struct timeline *timeline, const struct response *response,
                            const struct plan *plan)
{
    uint32_t group = plan->flows[timeline->flow].group;
    double bytes = plan_requested_bytes(plan, group, (uint64_t)response->until_ns) -
                   plan_requested_bytes(plan, group, (uint64_t)response->from_ns);
    struct response from_load = *response;

    from_load.before_bps =
        bytes * 8e9 / (response->until_ns - response->from_ns) / plan->groups[group].flow_count;
    return bytes > 0 && !response_is_slower(&from_load);
}

void floor_report(const struct timeline *timeline, const struct response *response,
                  const struct timelines *timelines, struct result *result)
{
    result_rests_on(result, INVARIANTS_SLOWDOWN | INVARIANT_LINK_RATE);

    json_t *chart = draw(timelines, result);

    if (may_share_floor(timeline, response, timelines))
        result_undetermined(result, timeline_topic(timeline, RP_MIN_RATE, result),
                            "QPs to one address may share a limiter, and so its floor; give each "
                            "its own with flows.receivers");
    else if (is_held_by_load(timeline, response, timelines->trial->plan))
        result_undetermined(result, timeline_topic(timeline, RP_MIN_RATE, result),
                            "the QP sent as fast as its load allowed; raise the load's rate, or "
                            "limits.rate");
    else
        report_min_rate(timeline, response, chart, result);
    result_headline(result, "the sender NIC slows down on CNPs");
}

static int rate_floor_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct timelines *timelines = state;
    bool ignores = sender_ignores_cnps(timelines, result);
    struct response response;

    (void)trial;
    timelines_warn_if_cut(state, result);
    TIMELINES_FOREACH (timeline, timelines) {
        if (!sender_response(timeline, timelines, &response) ||
            (!ignores && !response_is_slower(&response)))
            continue;
        response_observe(timeline, &response, result);
        /* QPs that share a limiter share its floor too. */
        if (ignores || report_scope(timeline, &response, timelines, result))
            draw(timelines, result);
        else
            floor_report(timeline, &response, timelines, result);
        return 0;
    }
    draw(timelines, result);
    result_undetermined(
        result, parameter_topic(RP_MIN_RATE, NULL),
        "no QP sent steadily, well above the least rate, and then got a long and dense "
        "train of CNPs");
    result_headline(result, "it cannot be told whether the sender slows down on CNPs");
    return 0;
}

const struct measure measure_rate_floor =
    TIMELINES_MEASURE("rate_floor", INVARIANTS_SLOWDOWN, rate_floor_end);
