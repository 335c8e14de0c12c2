/* The receiver NIC: how fast it may be loaded, then its CNP interval, then all that follows. */
#include "primary/orchestrator/search/np.h"
#include "common/plan/plan.h"

#include "common/roce/wire.h"

#define FIRST_MARKS 8192
#define MARK_SPACING_NS 110 /* the first trial's, at most: a few percent of the usual interval */
#define GROWTH 8
#define CAPACITY_STEPS 5 /* the groups of np/cnp-capacity */
#define CAPACITY_QPS 256
#define ENOUGH_CNPS 100
#define WIDTH_WANTED 0.025 /* a CNP interval that is less sure is measured with smaller packets */
#define ROUGH_WIDTH 0.15
#define CAPPED_GAP 1.1 /* times the interval: a longer mean gap is a cap's */
#define TRAIN_GAPS 6   /* a cap that shows at all lets so many through first */
#define TRAINS 64
#define TRAIN_THINNING_MAX 1.25 /* times the spacing of steady marks */

/* How slow the receiver's CNPs are. */
struct cnp_pace {
    double gap_ns; /* between them under steady marking; 0 if it sends none */
    double latency_ns;
};

static double wanted_width(const struct search *search)
{
    return search->rough ? ROUGH_WIDTH : WIDTH_WANTED;
}

/* Where the scale fixes the MTU, small packets are messages of their own. */
static void set_payload(const struct search *search, struct scenario *scenario, uint32_t bytes)
{
    scenario->mtu_bytes = bytes;
    for (size_t i = 0; bytes < search->scale.mtu_bytes && i < scenario->flow_count; i++)
        scenario->flows[i].message_bytes = bytes;
}

/* Each such message draws an ACK, which the tester must read besides the CNPs. */
static double mark_rate_bps(const struct search *search, uint32_t payload_bytes, uint32_t qps)
{
    double replies = (payload_bytes < search->scale.mtu_bytes) + (qps > 1 ? 1 : 0.25);
    double pps = 0.9 * fmin(qps * search->lane.receive_pps, search->port.receive_pps) / replies;

    return floor(fmin(np_rate_bps(search, payload_bytes, qps),
                      pps * (payload_bytes + SEARCH_HEADER_BYTES) * 8));
}

static double mark_spacing_ns(const struct search *search, uint32_t payload_bytes)
{
    return search_packets_ns(1, payload_bytes, mark_rate_bps(search, payload_bytes, 1));
}

/* The largest packets that come so densely. Back to back, a scheduler's tick cannot move them. */
static uint32_t choose_payload(const struct search *search, double spacing_ns)
{
    uint32_t bytes = search_largest_mtu_bytes(search);

    while (bytes > SEARCH_MTU_MIN_BYTES && mark_spacing_ns(search, bytes) > spacing_ns &&
           mark_spacing_ns(search, bytes / 2) < 0.7 * mark_spacing_ns(search, bytes))
        bytes /= 2;
    return bytes;
}

static const struct search_result *mark_steadily(struct search *search, uint32_t payload_bytes,
                                                 double duration_ns)
{
    struct scenario *scenario = search_open(search, "np/cnp-line-rate", duration_ns);

    set_payload(search, scenario, payload_bytes);
    scenario_set_rate(scenario, mark_rate_bps(search, payload_bytes, 1));
    return search_run(search, "np: the gap between CNPs, with packets of %u bytes", payload_bytes);
}

/* The least gap in a sequence that limits.rate allows. */
static double least_step_ns(const struct search *search, uint32_t payload_bytes)
{
    double bits = (double)plan_step_bits(search->scale.mtu_bytes ?: payload_bytes);

    return search->limit_bps < search->link_bps ? bits * 1e9 / search->limit_bps : 0;
}

/*
 * A cap on all CNPs hides the interval after the first few, so it gets time to refill. Returns
 * false if the testbed's limits leave no room for that.
 */
static bool mark_in_trains(struct search *search, uint32_t payload_bytes, double interval_ns,
                           double capped_gap_ns)
{
    double steady_ns = mark_spacing_ns(search, payload_bytes);
    double least_ns = least_step_ns(search, payload_bytes);
    /* Rounded down, a step is back to back, and a scheduler's tick cannot move it. */
    bool fills_link = mark_rate_bps(search, payload_bytes, 1) >= search->link_bps;
    double spacing_ns = fills_link ? floor(steady_ns) : ceil(fmax(steady_ns, least_ns));
    double pause_ns = (TRAIN_GAPS + 2) * capped_gap_ns;
    double marks = ceil(TRAIN_GAPS * interval_ns / spacing_ns);
    double train_ns = pause_ns + marks * fmax(spacing_ns, steady_ns);
    double trains = fmin(floor(search->longest_ns / train_ns) - 1, TRAINS);
    struct step_conf steps[] = { { "", 0, -1, whole_ns(pause_ns), 1 },
                                 { "", 0, -1, whole_ns(spacing_ns), (uint32_t)marks } };

    if (trains < 2 || least_ns > TRAIN_THINNING_MAX * steady_ns)
        return false;

    struct scenario *scenario =
        search_open(search, "np/cnp-line-rate", ceil((trains + 1) * train_ns));

    set_payload(search, scenario, payload_bytes);
    SCENARIO_SET(scenario, step, steps, ARRAY_SIZE(steps));
    scenario->repeat = (uint32_t)trains;
    search_run(search, "np: the gap between CNPs, in trains too short for their cap");
    return true;
}

/* Marks for ever longer until enough CNPs have come. */
static struct cnp_pace find_pace(struct search *search)
{
    uint32_t payload_bytes = choose_payload(search, MARK_SPACING_NS);
    double spacing_ns = mark_spacing_ns(search, payload_bytes);
    double longest_ns = fmin(search->longest_ns, SEARCH_PACKETS_MAX / 4 * spacing_ns);
    double duration_ns = fmin(FIRST_MARKS * spacing_ns, fmin(longest_ns, 1e9)), cnps;
    const struct search_result *result, *fitted = NULL;

    for (;;) {
        result = mark_steadily(search, payload_bytes, duration_ns);
        /* Under a cap only the first few gaps count, so a longer trial may well fit none. */
        if (!fitted || !search_measured(fitted, NP_CNP_INTERVAL) ||
            search_measured(result, NP_CNP_INTERVAL))
            fitted = result;
        cnps = result->observed.cnp.count;
        if (!(cnps > 0))
            return (struct cnp_pace){ 0 };
        if (cnps >= ENOUGH_CNPS || duration_ns >= longest_ns)
            break;
        duration_ns = fmin(duration_ns * fmin(GROWTH, 1.5 * ENOUGH_CNPS / cnps), longest_ns);
    }
    struct cnp_pace pace = { fmax(duration_ns / cnps, result->observed.cnp.gap_ns),
                             fmax(result->observed.cnp.latency_ns, search->round_trip_ns) };
    double width = wanted_width(search);
    double interval_ns = fmin(pace.gap_ns, search_high(fitted, NP_CNP_INTERVAL));
    uint32_t finer_bytes = choose_payload(search, width / 2 * interval_ns);

    if (search_width(fitted, NP_CNP_INTERVAL) <= width || !search_wants(search, NP_CNP_INTERVAL))
        return pace;
    if (search_measured(fitted, NP_CNP_INTERVAL) && pace.gap_ns > CAPPED_GAP * interval_ns &&
        mark_in_trains(search, finer_bytes, interval_ns, pace.gap_ns))
        return pace;
    if (finer_bytes < payload_bytes)
        mark_steadily(search, finer_bytes, duration_ns);
    return pace;
}

/* The scenario's sequence is pairs of packets. Each pair follows a time that ends any limit. */
static void find_scope(struct search *search, const struct cnp_pace *pace)
{
    const unsigned pairs = 4, passes = 8, gaps = pairs * passes + 1;
    double quiet_ns = fmin(8 * (pace->gap_ns + pace->latency_ns), search->longest_ns / gaps);
    struct scenario *scenario = search_open(search, "np/limiter-scope", floor(quiet_ns * gaps));

    for (size_t i = 0; i < scenario->step_count; i += 2)
        scenario->steps[i].gap_ns = whole_ns(quiet_ns);
    scenario->repeat = passes;
    search_run(search, "np: who shares a CNP limiter");
}

/* The groups take turns: the scenario's own, or with `total` one QP and then all the others. */
static const struct search_result *run_capacity(struct search *search, double wanted_ns,
                                                unsigned total)
{
    unsigned steps = !total ? CAPACITY_STEPS : total > 1 ? 2 : 1;
    uint32_t payload_bytes = (uint32_t)min_u64(search_largest_mtu_bytes(search), SEARCH_MTU_BYTES);
    double step_ns = floor(fmin(wanted_ns, search->longest_ns / steps));
    struct scenario *scenario = search_open(search, "np/cnp-capacity", steps * step_ns);
    uint32_t dscp = search->testbed.link.dscp;
    struct flow_conf flows[] = { scenario_new_flow("0", dscp), scenario_new_flow("1", dscp) };

    flows[0].ecn = flows[1].ecn = ROCE_CE;
    flows[1].qps = total - 1;
    flows[1].ack_every = 16;
    if (total)
        SCENARIO_SET(scenario, flow, flows, steps);
    for (size_t step = 0; step < scenario->flow_count && step < steps; step++) {
        struct flow_conf *flow = &scenario->flows[step];
        /* One QP needs only enough marks to keep its limiter busy. */
        double enough_bps = search_packets_ns(1, payload_bytes, 1) /
                            mark_spacing_ns(search, choose_payload(search, MARK_SPACING_NS));

        flow->start_ns = whole_ns(((double)step + 0.2) * step_ns);
        flow->stop_ns = whole_ns(((double)step + 1) * step_ns);
        flow->rate = whole_bps(fmin(mark_rate_bps(search, payload_bytes, flow->qps),
                                    flow->qps > 1 ? INFINITY : floor(enough_bps)));
    }
    set_payload(search, scenario, payload_bytes);
    search->tags.highest = search->limit_bps >= search->link_bps;
    return search_run(search, "np: the CNP rate as QPs grow");
}

/* Only if there is a cap does a diagnosis want the fewest QPs that show it, for its trigger. */
static void find_capacity(struct search *search, const struct cnp_pace *pace)
{
    static const unsigned totals[] = { 3, 5, 8, 16, 64 };
    unsigned all = search->rough ? CAPACITY_QPS : 0;
    double step_ns = fmax((search->rough ? 80 : 200) * pace->gap_ns,
                          fmax(search_length_ns(search, 0.02), 4 * search_answer_ns(search)));
    const struct search_result *result = run_capacity(search, step_ns, all);
    double width = search_width(result, NP_CNP_CAPACITY);

    if (width > wanted_width(search) || (result->ran && !(search_low(result, NP_CNP_CAPACITY) > 0)))
        result = run_capacity(search, step_ns *= search->rough ? 3 : GROWTH, all);
    if (!search->rough || !search->scale.qps || !search_measured(result, NP_CNP_CAPACITY))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(totals); i++) {
        /* Without the cap, that trial must draw clearly more. */
        if ((totals[i] - 1) * 1e9 / pace->gap_ns < 1.5 * search_high(result, NP_CNP_CAPACITY))
            continue;
        /* At full scale no trigger can hide the cap, so the first trial to show it is the least. */
        search->tags.smallest = true;
        if (search_measured(run_capacity(search, step_ns, totals[i]), NP_CNP_CAPACITY))
            return;
    }
}

void search_np(struct search *search)
{
    struct cnp_pace pace = { 0 };

    np_find_drain(search);
    if (search_wants(search, NP_CNP_INTERVAL, NP_LIMITER_SCOPE, NP_CNP_CAPACITY, NP_SENDS_CNP))
        pace = find_pace(search);
    /* A host that takes a pair's marks a gap apart would seem to hold back the second CNP. */
    if (pace.gap_ns > 2 * search_packets_ns(1, SEARCH_MTU_MIN_BYTES, search->path->drain_bps) &&
        search_wants(search, NP_LIMITER_SCOPE))
        find_scope(search, &pace);
    if (pace.gap_ns > 0 && search_wants(search, NP_CNP_CAPACITY))
        find_capacity(search, &pace);
    np_find_gaps(search, pace.gap_ns);
    search_responder(search);
}
