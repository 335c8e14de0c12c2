/*
 * The receiver's total CNP rate as QPs grow. Each flow group is one step: it marks every packet for
 * a while, after a silence in which any token bucket refills.
 */
#include "analyzer/core/judged.h"
#include "analyzer/measures/np/cnp_interval.h"
#include "analyzer/measures/np/one_receiver.h"
#include "analyzer/source/flow_control.h"

#define CNPS_KEPT 256U /* of a step: enough to empty a bucket, and then to show its pace */
#define STEADY_CNPS_MIN 20U
#define SHORTFALL 0.85
#define HIGHEST_LOAD_MTU_BYTES 1024U /* larger packets carry fewer marks at the same rate */
#define HIGHEST_LOAD_QPS 250U        /* of the last step of np/cnp-capacity, and of the searches */

struct load_step {
    uint64_t from_ns, half_ns, until_ns;
    uint64_t marks, steady_marks, cnps, steady_cnps;
    uint64_t last_ack_ns;
    bool refused; /* by a NAK */
    struct cnp_event first[CNPS_KEPT];
    uint64_t steady_first_ns, steady_last_ns; /* in the second half */
};

struct cnp_capacity {
    struct load_step steps[SCENARIO_GROUPS_MAX];
};

static int capacity_begin(void *state, const struct source_trial *trial)
{
    struct cnp_capacity *capacity = state;

    for (uint32_t g = 0; g < trial->plan->group_count; g++) {
        const struct flow_conf *conf = &trial->plan->groups[g].conf;
        uint64_t until_ns = max_u64(min_u64(conf->stop_ns, trial->stop_ns), conf->start_ns);

        capacity->steps[g] = (struct load_step){ .from_ns = conf->start_ns,
                                                 .half_ns = conf->start_ns / 2 + until_ns / 2,
                                                 .until_ns = until_ns };
    }
    return 0;
}

static void see_mark(struct load_step *step, uint64_t time_ns)
{
    step->marks++;
    step->steady_marks += time_ns >= step->half_ns;
}

static void see_cnp(struct load_step *step, uint64_t time_ns)
{
    if (step->cnps < CNPS_KEPT)
        step->first[step->cnps].time_ns = time_ns;
    step->cnps++;
    if (time_ns < step->half_ns || time_ns >= step->until_ns)
        return;
    if (!step->steady_cnps++)
        step->steady_first_ns = time_ns;
    step->steady_last_ns = time_ns;
}

static void see_ack(struct load_step *step, const struct record *ack)
{
    step->last_ack_ns = ack->time_ns;
    step->refused |= !roce_syndrome_is_ack(ack->syndrome);
}

static int capacity_records(void *state, const struct source_trial *trial,
                            const struct record *records, size_t count)
{
    struct cnp_capacity *capacity = state;

    for (const struct record *r = records; r < records + count; r++) {
        if (r->flow == FLOW_NONE || !record_on_wire(r))
            continue;
        struct load_step *step = &capacity->steps[trial->flows[r->flow].group];

        if (r->kind == RECORD_RECEIVED && r->opcode == ROCE_CNP)
            see_cnp(step, r->time_ns);
        else if (r->kind == RECORD_SENT && record_is_ce(r))
            see_mark(step, r->time_ns);
        else if (r->kind == RECORD_RECEIVED && r->opcode == ROCE_ACK)
            see_ack(step, r);
    }
    return 0;
}

/* Marks that thin out, as when the messages run out, would look like a cap. */
static bool is_steady(const struct load_step *step)
{
    return (double)step->steady_marks > SHORTFALL * (double)(step->marks - step->steady_marks) &&
           step->steady_cnps >= STEADY_CNPS_MIN && step->steady_last_ns > step->steady_first_ns;
}

/* Counted over the whole half, since limiters that fire together send CNPs in rounds. */
static double steady_rate(const struct load_step *step)
{
    return (double)step->steady_cnps * 1e9 / (double)(step->until_ns - step->half_ns);
}

static struct cnp_log first_cnps(const struct load_step *step)
{
    return (struct cnp_log){ .cnps = step->first, .cnp_count = min_u64(step->cnps, CNPS_KEPT) };
}

/* Whether the first CNPs ran ahead of the later pace, by more than noise could make them. */
static bool opens_with_burst(const struct load_step *step)
{
    struct cnp_log log = first_cnps(step);

    return limiter_cnps_before_cap(&log) < log.cnp_count;
}

/* The least that `qps` QPs would draw if each had a limiter of that gap and nothing else bound. */
static double unbound_rate(const struct load_step *step, uint32_t qps, double gap_ns)
{
    double spacing_ns = (double)(step->until_ns - step->from_ns) / (double)step->marks * qps;

    return qps * 1e9 / (spacing_ns >= gap_ns ? spacing_ns : gap_ns + spacing_ns);
}

/*
 * One limiter for all QPs also holds the rate flat, but at one QP's rate and from the first CNP. A
 * cap either lets the rate grow first, or lets a faster burst through.
 */
static bool is_capped(const struct load_step *step, uint32_t qps, const struct load_step *one)
{
    double rate = steady_rate(step);

    if (opens_with_burst(one))
        return true;
    return rate < SHORTFALL * unbound_rate(step, qps, 1e9 / steady_rate(one)) &&
           (rate > steady_rate(one) / SHORTFALL || opens_with_burst(step));
}

/* The rate stayed that of one QP, after what may have been a burst that noise has blurred. */
static bool may_hide_cap(const struct load_step *step, const struct load_step *one)
{
    struct cnp_log log = first_cnps(step);
    double span_ns = (double)(log.cnps[log.cnp_count - 1].time_ns - log.cnps[0].time_ns);

    return steady_rate(step) <= steady_rate(one) / SHORTFALL &&
           limiter_cnps_outrun(&log, span_ns / (double)(log.cnp_count - 1));
}

/* A host that falls behind its packets meets fewer marks, which would look like a cap. */
static bool fell_behind(const struct load_step *step, const struct source_trial *trial)
{
    double latency_ns = (double)(step->first[0].time_ns - step->from_ns);
    double lag_ns = (double)step->last_ack_ns - (double)step->until_ns - latency_ns;

    return step->refused || lag_ns > (1 - SHORTFALL) * (double)(step->until_ns - step->from_ns) ||
           flow_control_at(trial, &trial->plan->flows[0].end[SIDE_RESPONDER]).discards;
}

static void draw(const struct cnp_capacity *capacity, const struct plan *plan,
                 const struct load_step *one, struct result *result)
{
    json_t *chart =
        chart_add(result, "CNP rate as QPs grow",
                  "Every packet is marked. The dashed line is the least that a limiter for "
                  "each QP would allow; a shared limiter or a cap keeps the rate below it.",
                  (struct axis){ "QPs", "", true }, (struct axis){ "CNPs", "1/s", true });
    json_t *seen = chart_curve(chart, "CNPs", CHART_MARKED);
    json_t *unbound = chart_curve(chart, "with no cap", CHART_FIT);
    const char *text = NULL;

    for (uint32_t g = 0; g < plan->group_count; g++) {
        const struct load_step *step = &capacity->steps[g];
        uint32_t qps = plan->groups[g].flow_count;

        if (!is_steady(step))
            continue;
        chart_point(seen, qps, steady_rate(step));
        chart_point(unbound, qps, unbound_rate(step, qps, 1e9 / steady_rate(one)));
        text = text_join(
            text, ", and ",
            textf("marks at %s on %u QP%s drew CNPs at %s",
                  quantity((double)step->marks * 1e9 / (double)(step->until_ns - step->from_ns),
                           "1/s"),
                  qps, plural(qps), quantity(steady_rate(step), "1/s")));
    }
    exhibit_chart(result, NP_CNP_CAPACITY, chart, ON_Y(1));
    exhibit_seen(result, NP_CNP_CAPACITY, textf("M%s.", text + 1));
}

static void report(const struct load_step *top, const struct plan_group *group, bool capped,
                   struct topic topic, struct result *result)
{
    double rate = steady_rate(top);
    uint32_t qps = group->flow_count;

    if (capped) {
        result_figure(result, topic,
                      estimate_around(round(rate), 2 * rate / (double)top->steady_cnps));
        result_headline(
            result, textf("the receiver NIC's CNPs are capped at %s, however many QPs need them",
                          quantity(rate, "1/s")));
        return;
    }
    result_bound(result, topic, floor(SHORTFALL * rate), NAN,
                 textf("no cap showed; its limiters let %s through for %u QPs, marked at %s",
                       quantity(rate, "1/s"), qps, quantity((double)group->rate_bps, "bit/s")));
    result_headline(
        result, textf("the receiver NIC's CNPs reached %s for %u QPs, with no cap but its limiters",
                      quantity(rate, "1/s"), qps));
}

/* Whether as many marks left as the group's rate has room for. */
static bool marks_all(const struct load_step *step, const struct plan *plan,
                      const struct plan_group *group)
{
    double packet_bits = 8 * (double)plan_message_wire_bytes(plan, group) / group->message_packets;

    return (double)step->marks * packet_bits * 1e9 >=
           SHORTFALL * (double)group->rate_bps * (double)(step->until_ns - step->from_ns);
}

static int capacity_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct cnp_capacity *capacity = state;
    const struct plan *plan = trial->plan;
    const struct load_step *one = NULL;
    struct topic topic = parameter_topic(NP_CNP_CAPACITY, NULL);
    const struct plan_group *widest = NULL;

    if (!require_one_receiver(trial, NP_CNP_CAPACITY, result))
        return 0;
    for (uint32_t g = 0; g < plan->group_count; g++) {
        if (!is_steady(&capacity->steps[g]))
            continue;
        if (plan->groups[g].flow_count == 1)
            one = &capacity->steps[g];
        if (!widest || plan->groups[g].flow_count > widest->flow_count)
            widest = &plan->groups[g];
    }
    if (!one || !widest) {
        result_undetermined(result, topic, "a step with one QP drew too few CNPs to compare with");
        result_headline(result, "too few CNPs came to tell how their rate grows");
        return 0;
    }
    const struct load_step *top = &capacity->steps[widest - plan->groups];
    bool capped = is_capped(top, widest->flow_count, one);

    topic.device = channel_name(trial, (size_t)widest->first_flow * 2);
    if (capped && !opens_with_burst(one) && fell_behind(top, trial)) {
        result_undetermined(result, topic,
                            "the receiver did not take all the marked packets in time");
        return 0;
    }
    if (!capped && may_hide_cap(top, one)) {
        result_undetermined(result, topic,
                            "more QPs drew no more CNPs, and noise hides whether a cap or a shared "
                            "limiter is the cause");
        return 0;
    }
    report(top, widest, capped, topic, result);
    /* Fewer marks, as under limits.rate or in larger packets, do not show that there is no cap. */
    if (widest->flow_count >= HIGHEST_LOAD_QPS && !(result->rests_on & result->broken) &&
        judged_payload_bytes(trial, widest->first_flow) <= HIGHEST_LOAD_MTU_BYTES &&
        marks_all(top, plan, widest) &&
        (trial->tags.highest || (double)widest->rate_bps >= SHORTFALL * (double)plan->link_bps))
        measurement_find(*result_measurements(result), topic.key)->at_highest_load = true;
    draw(capacity, plan, one, result);
    return 0;
}

const struct measure measure_cnp_capacity = {
    .name = "cnp_capacity",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .invariants = INVARIANTS_TIMING,
    .state_bytes = sizeof(struct cnp_capacity),
    .begin_trial = capacity_begin,
    .records = capacity_records,
    .end_trial = capacity_end,
};
