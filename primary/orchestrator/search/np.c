/* The receiver NIC: first its CNP interval, which sets the time scale of all later trials. */
#include "common/roce/wire.h"
#include "primary/orchestrator/search/search.h"

#define FIRST_PACKETS 8192
#define GROWTH 8
#define CAPACITY_STEPS 5 /* the groups of np/cnp-capacity */
#define PACKETS_MAX 8e6  /* of one trial */
#define ENOUGH_CNPS 100
#define WIDTH_WANTED 0.025 /* a CNP interval that is less sure is measured with smaller packets */

/* How slow the receiver's CNPs are. */
struct cnp_pace {
    double rate_bps;
    double gap_ns; /* between them under steady marking; 0 if it sends none */
    double latency_ns;
};

static double packets_ns(const struct cnp_pace *pace, double packets)
{
    return packets * SEARCH_FRAME_BYTES * 8e9 / pace->rate_bps;
}

static const struct search_result *mark_steadily(struct search *search, const struct cnp_pace *pace,
                                                 unsigned mtu, double duration_ns)
{
    struct scenario *scenario = search_open(search, "np/cnp-line-rate", duration_ns);

    scenario->mtu_bytes = mtu;
    scenario_set_rate(scenario, pace->rate_bps);
    return search_run(search, "np: the gap between CNPs at MTU %u", mtu);
}

/* Marks for ever longer until enough CNPs have come. */
static void find_pace(struct search *search, struct cnp_pace *pace)
{
    double longest_ns = fmin(search->longest_ns, packets_ns(pace, PACKETS_MAX));
    double duration_ns = fmin(packets_ns(pace, FIRST_PACKETS), fmin(longest_ns, 1e9));
    const struct search_result *result;
    double cnps;

    for (;;) {
        result = mark_steadily(search, pace, SEARCH_MTU_BYTES, duration_ns);
        cnps = result->observed.cnp.count;
        if (!(cnps > 0))
            return;
        if (cnps >= ENOUGH_CNPS || duration_ns >= longest_ns)
            break;
        duration_ns = fmin(duration_ns * fmin(GROWTH, 1.5 * ENOUGH_CNPS / cnps), longest_ns);
    }
    pace->gap_ns = fmax(duration_ns / cnps, result->observed.cnp.gap_ns);
    pace->latency_ns = fmax(result->observed.cnp.latency_ns, 0);

    bool known = search->rough
                     ? search_measured(result, NP_CNP_INTERVAL) != NULL
                     : search_width(result, parameter_key(NP_CNP_INTERVAL)) <= WIDTH_WANTED;

    if (!known && !search->scale.mtu_bytes)
        mark_steadily(search, pace, 256, fmin(duration_ns, packets_ns(pace, PACKETS_MAX / 4)));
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
static const struct search_result *run_capacity(struct search *search, const struct cnp_pace *pace,
                                                unsigned total)
{
    unsigned steps = !total ? CAPACITY_STEPS : total > 1 ? 2 : 1;
    double step_ns = floor(fmin(fmax(200 * pace->gap_ns, packets_ns(pace, 2 * FIRST_PACKETS)),
                                search->longest_ns / steps));
    struct scenario *scenario = search_open(search, "np/cnp-capacity", steps * step_ns);
    uint32_t dscp = search->testbed.link.dscp;
    struct flow_conf flows[] = { scenario_new_flow("0", dscp), scenario_new_flow("1", dscp) };

    flows[0].ecn = flows[1].ecn = ROCE_CE;
    flows[1].qps = total - 1;
    if (total)
        SCENARIO_SET(scenario, flow, flows, steps);
    for (size_t step = 0; step < scenario->flow_count && step < steps; step++) {
        scenario->flows[step].start_ns = whole_ns(((double)step + 0.2) * step_ns);
        scenario->flows[step].stop_ns = whole_ns(((double)step + 1) * step_ns);
    }
    scenario_set_rate(scenario, pace->rate_bps);
    return search_run(search, "np: the CNP rate as QPs grow");
}

/* A diagnosis wants the fewest QPs that show a cap, so each number gets a trial of its own. */
static void find_capacity(struct search *search, const struct cnp_pace *pace)
{
    static const unsigned totals[] = { 1, 3, 5, 8, 16, 64, 256 };

    if (!search->rough)
        run_capacity(search, pace, 0);
    for (size_t i = 0; search->rough && i < ARRAY_SIZE(totals); i++) {
        /* At full scale no trigger can hide the cap, so the first trial to show it is the least. */
        search->tags.smallest = search->scale.qps;
        if (search_measured(run_capacity(search, pace, totals[i]), NP_CNP_CAPACITY))
            return;
    }
}

static void find_cnps_on_loss(struct search *search, const struct cnp_pace *pace)
{
    const unsigned packets = 400;
    double gap_ns = floor(fmin(fmax(pace->gap_ns + 4 * pace->latency_ns, packets_ns(pace, 8)),
                               search->longest_ns / packets));
    struct scenario *scenario = search_open(search, "np/cnp-on-loss", packets * gap_ns);

    for (size_t i = 0; i < scenario->step_count; i++)
        scenario->steps[i].gap_ns = whole_ns(gap_ns);
    search_run(search, "np: CNPs on loss");
}

void search_np(struct search *search)
{
    struct cnp_pace pace = { .rate_bps = fmin(search->link_bps, search->limit_bps) };

    find_pace(search, &pace);
    if (pace.gap_ns > 0 && search_wants(search, NP_LIMITER_SCOPE))
        find_scope(search, &pace);
    if (pace.gap_ns > 0 && search_wants(search, NP_CNP_CAPACITY))
        find_capacity(search, &pace);
    if (search_wants(search, NP_CNP_ON_NAK))
        find_cnps_on_loss(search, &pace);
    search_transport(search, ROLE_NP);
}
