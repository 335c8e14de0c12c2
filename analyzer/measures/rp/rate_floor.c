/* Whether sustained CNPs slow a sender, to what floor, and which other QPs they slow with it. */
#include "analyzer/measures/rp/cnp_response.h"

#define FLOOR_PACKETS_MIN 12U
#define FLOOR_SYSTEMATIC 0.002
#define FLOOR_WIDEST 0.04
#define UNMOVED_SHARE 0.9
#define CHART_BINS 500U

/* What some QPs sent together in the later half of the CNPs. */
struct floor {
    size_t qps, fewest_packets;
    double mean_bps, most_bps; /* the latter is a bound where packets were few */
    double rate_bps, margin_bps;
};

/* The floor is the rate of the later half, if both its quarters agree. */
static void floor_add(struct floor *floor, const struct timeline *timeline,
                      const struct response *response)
{
    size_t first = timeline_index(timeline, response->from_ns);
    size_t end = timeline_index(timeline, response->until_ns), middle = (first + end) / 2;

    floor->fewest_packets = floor->qps++ ? MIN(floor->fewest_packets, end - first) : end - first;
    floor->mean_bps += timeline_rate_bps(timeline, response->from_ns, response->until_ns);
    floor->most_bps += (double)(MAX(end - first, FLOOR_PACKETS_MIN) + 1) *
                       timeline_packet_bits(timeline) * 1e9 /
                       (response->until_ns - response->from_ns);
    if (end - first < FLOOR_PACKETS_MIN)
        return;

    struct plateau whole = plateau_over(timeline, first, end, 0);
    double drift_bps = fabs(plateau_over(timeline, first, middle, 0).rate_bps -
                            plateau_over(timeline, middle, end, 0).rate_bps);

    floor->rate_bps += whole.rate_bps;
    floor->margin_bps += student_t95(end - first - 2) * whole.error_bps + 2 * drift_bps +
                         FLOOR_SYSTEMATIC * whole.rate_bps;
}

static bool floor_has_settled(const struct floor *floor, const struct result *result)
{
    return floor->fewest_packets >= FLOOR_PACKETS_MIN &&
           2 * floor->margin_bps <= sender_widest(result, FLOOR_WIDEST) * floor->rate_bps;
}

static void report_min_rate(const struct floor *floor, const struct response *response,
                            struct topic topic, json_t *chart, struct result *result)
{
    if (floor->fewest_packets < FLOOR_PACKETS_MIN) {
        result_bound(result, topic, NAN, result->trial->searched ? NAN : ceil(floor->most_bps),
                     "too few packets came at the floor; send CNPs for longer");
        return;
    }
    if (!floor_has_settled(floor, result)) {
        result_bound(result, topic, NAN, ceil(floor->mean_bps * (1 + FLOOR_WIDEST)),
                     "the rate had not settled; send CNPs for longer, or more often");
        return;
    }
    result_figure(result, topic, estimate_around(round(floor->rate_bps), ceil(floor->margin_bps)));
    result_headline(result, textf("sustained CNPs hold the sender NIC at %s",
                                  quantity(floor->rate_bps, "bit/s")));

    json_t *points = chart_curve(chart, topic.key, CHART_FIT);

    chart_point(points, response->from_ns, round(floor->rate_bps));
    chart_point(points, response->until_ns, round(floor->rate_bps));
}

static void report_high_floor(const struct response *response, struct topic topic,
                              struct result *result)
{
    double rate_bps = response->during_bps;

    result_figure_or_bound(
        result, topic,
        estimate_around(rate_bps, response->high_floor_margin_bps + FLOOR_SYSTEMATIC * rate_bps),
        sender_widest(result, FLOOR_WIDEST) * rate_bps, "send longer messages");
    result_headline(result, textf("sustained CNPs slow the sender NIC only to about %s",
                                  quantity(rate_bps, "bit/s")));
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

/* Returns a clause on it, or NULL. With no other QP to the same address, the trial does not ask. */
static const char *report_scope(const struct timeline *target, const struct response *response,
                                const struct timelines *timelines, struct result *result)
{
    struct other_qps near = watch_other_qps(target, response, timelines, true);
    struct other_qps far = watch_other_qps(target, response, timelines, false);
    struct topic topic = timeline_topic(target, RP_LIMITER_SCOPE, result);

    if (!near.count)
        return NULL;
    exhibit_seen(result, RP_LIMITER_SCOPE,
                 textf("%u of %u QPs to the same address slowed down with it, and %u of %u to "
                       "other addresses.",
                       near.slowed, near.count, far.slowed, far.count));
    if (far.unmoved < far.count) {
        result_undetermined(result, topic, "QPs to other addresses slowed down too");
        return "CNPs to one QP also slow QPs to other addresses";
    }
    if (near.unmoved == near.count) {
        result_choice(result, topic, "qp");
        return "CNPs to one QP leave the others alone";
    }
    if (near.slowed == near.count) {
        result_choice(result, topic, "dest_ip");
        return "CNPs to one QP slow all QPs to the same address";
    }
    result_undetermined(result, topic, "only some of the QPs to the same address slowed down");
    return NULL;
}

static json_t *draw(const struct timelines *timelines, struct result *result)
{
    json_t *chart =
        chart_add(result, "Rate under sustained CNPs", "Each QP's rate.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "rate", "bit/s", true });

    timelines_draw(timelines, chart, CHART_BINS);
    exhibit_chart(result, RP_LIMITER_SCOPE, chart, NOWHERE);
    exhibit_chart(result, RP_HEEDS_CNP, chart, NOWHERE);
    return chart;
}

/* The QP, and those of its NIC that may share its limiter: they sent to its address meanwhile. */
static struct floor floor_of_address(const struct timeline *timeline,
                                     const struct response *response,
                                     const struct timelines *timelines)
{
    const struct trace_flow *flows = timelines->trial->flows, *own = &flows[timeline->flow];
    struct floor floor = { 0 };

    TIMELINES_FOREACH (other, timelines)
        if (other == timeline ||
            (flows[other->flow].sender == own->sender &&
             flows[other->flow].receiver == own->receiver &&
             timeline_sends_within(other, response->from_ns, response->until_ns)))
            floor_add(&floor, other, response);
    return floor;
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
    struct topic topic = timeline_topic(timeline, RP_MIN_RATE, result);
    const struct measurement *scope =
        measurement_known(*result_measurements(result), parameter_key(RP_LIMITER_SCOPE));
    struct floor own = { 0 }, all = floor_of_address(timeline, response, timelines);

    floor_add(&own, timeline, response);
    exhibit_chart(result, RP_MIN_RATE, chart, ON_Y(1));
    exhibit_seen(result, RP_MIN_RATE,
                 textf("%zu CNPs took it from %s to %s.", response->cnp_count,
                       quantity(response->before_bps, "bit/s"),
                       quantity(response->during_bps, "bit/s")));
    if (response->has_high_floor)
        report_high_floor(response, topic, result);
    else if (is_held_by_load(timeline, response, timelines->trial->plan))
        result_undetermined(result, topic,
                            "the QP sent as fast as its load allowed; raise the load's rate, or "
                            "limits.rate");
    else if (all.qps > 1 && !scope)
        result_undetermined(result, topic,
                            "QPs to one address may share a limiter, and so its floor; send CNPs "
                            "to only one of them, or give "
                            "each its own address with flows.receivers");
    else
        report_min_rate(scope && text_is(scope->value.choice, "qp") ? &own : &all, response, topic,
                        chart, result);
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
        if (ignores) {
            draw(timelines, result);
            return 0;
        }

        const char *scope = report_scope(timeline, &response, timelines, result);
        const char *earlier = result->headline;

        floor_report(timeline, &response, timelines, result);
        if (result->headline != earlier)
            result->headline = text_join(scope, "; ", result->headline);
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
