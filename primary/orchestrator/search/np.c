/* The receiver NIC: first its CNP interval, which sets the time scale of all later trials. */
#include <math.h>

#include "primary/orchestrator/search/search.h"

#define FIRST_PACKETS 8192
#define GROWTH 8
#define CAPACITY_STEPS 5 /* of np/cnp-capacity */
#define PACKETS_MAX 8e6  /* of one trial */
#define ENOUGH_CNPS 100
#define WIDTH_WANTED                                                                               \
    0.025 /* of the interval's interval; beyond it, smaller packets are worth it                   \
           */
#define PACKET_BITS (8 * 1106)

/* How slow the receiver's CNPs are. */
struct pace {
    double rate_bps;
    double gap_ns; /* between them under steady marking; 0 if it sends none */
    double latency_ns;
};

static double packets_ns(const struct pace *pace, double packets)
{
    return packets * PACKET_BITS * 1e9 / pace->rate_bps;
}

static const json_t *mark_steadily(struct search *search, const struct pace *pace, unsigned mtu,
                                   double duration_ns)
{
    search_set(search, "mtu=%u", mtu);
    search_set(search, "flows.rate=%.0fbps", pace->rate_bps);
    search_set(search, "duration=%.0fns", duration_ns);
    return search_run(search, "np/cnp-line-rate", "np: the gap between CNPs at MTU %u", mtu);
}

/* Marks for ever longer until enough CNPs have come. */
static bool find_pace(struct search *search, struct pace *pace)
{
    double longest_ns =
        fmin((double)search_longest_ns(search->testbed), packets_ns(pace, PACKETS_MAX));
    double duration_ns = fmin(packets_ns(pace, FIRST_PACKETS), fmin(longest_ns, 1e9));
    const json_t *result;
    double cnps = 0;

    while ((result = mark_steadily(search, pace, 1024, duration_ns))) {
        cnps = search_figure(result, "np.cnp_count");
        if (!(cnps > 0))
            return true;
        if (cnps >= ENOUGH_CNPS || duration_ns >= longest_ns)
            break;
        duration_ns = fmin(duration_ns * fmin(GROWTH, 1.5 * ENOUGH_CNPS / cnps), longest_ns);
    }
    if (!result)
        return false;
    pace->gap_ns = fmax(duration_ns / cnps, search_figure(result, "np.cnp_gap"));
    pace->latency_ns = fmax(search_figure(result, "np.cnp_latency"), 0);

    const json_t *interval = search_measured(result, "np.cnp_interval");

    return (interval &&
            (search->rough || search_width(result, "np.cnp_interval") <= WIDTH_WANTED)) ||
           search->scale.mtu_bytes ||
           mark_steadily(search, pace, 256, fmin(duration_ns, packets_ns(pace, PACKETS_MAX / 4)));
}

static bool find_scope(struct search *search, const struct pace *pace)
{
    const unsigned pairs = 4, passes = 8;
    double quiet_ns = fmin(8 * (pace->gap_ns + pace->latency_ns),
                           (double)search_longest_ns(search->testbed) / (pairs * passes + 1));

    for (unsigned pair = 0; pair < pairs; pair++)
        search_set(search, "sequence.%u.gap=%.0fns", 2 * pair, quiet_ns);
    search_set(search, "repeat=%u", passes);
    search_set(search, "duration=%.0fns", floor(quiet_ns * (pairs * passes + 1)));
    return search_run(search, "np/limiter-scope", "np: who shares a CNP limiter");
}

static double capacity_step_ns(const struct search *search, const struct pace *pace, unsigned steps)
{
    double step_ns = fmax(200 * pace->gap_ns, packets_ns(pace, 2 * FIRST_PACKETS));

    return floor(fmin(step_ns, (double)search_longest_ns(search->testbed) / steps));
}

static const json_t *run_capacity(struct search *search, const struct pace *pace, unsigned steps)
{
    double step_ns = capacity_step_ns(search, pace, steps);

    for (unsigned step = 0; step < steps; step++) {
        search_set(search, "flows.%u.start=%.0fns", step, (step + 0.2) * step_ns);
        search_set(search, "flows.%u.stop=%.0fns", step, (step + 1) * step_ns);
    }
    search_set(search, "flows.rate=%.0fbps", pace->rate_bps);
    search_set(search, "duration=%.0fns", steps * step_ns);
    return search_run(search, "np/cnp-capacity", "np: the CNP rate as QPs grow");
}

/* A diagnosis wants the fewest QPs that show a cap, so each number gets a trial of its own. */
static bool find_capacity(struct search *search, const struct pace *pace)
{
    static const unsigned totals[] = { 1, 3, 5, 8, 16, 64, 256 };
    const json_t *result = NULL;

    if (!search->rough)
        return run_capacity(search, pace, CAPACITY_STEPS);
    for (size_t i = 0; i < ARRAY_SIZE(totals) && !search_measured(result, "np.cnp_capacity"); i++) {
        if (i)
            search_set(search, "flows=({qps=1;},{qps=%u;})", totals[i] - 1);
        else
            search_set(search, "flows=({qps=1;})");
        search_set(search, "flows.ecn=ce");
        if (search->scale.qps) /* no trigger hides the cap here, so it takes the fewest busy QPs */
            search_tag(search, "smallest", json_true());
        if (!(result = run_capacity(search, pace, i ? 2 : 1)))
            return false;
    }
    return true;
}

static bool find_cnps_on_loss(struct search *search, const struct pace *pace)
{
    const unsigned packets = 400;
    double gap_ns = fmax(pace->gap_ns + 4 * pace->latency_ns, packets_ns(pace, 8));

    gap_ns = floor(fmin(gap_ns, (double)search_longest_ns(search->testbed) / packets));
    search_set(search, "sequence.gap=%.0fns", gap_ns);
    search_set(search, "duration=%.0fns", packets * gap_ns);
    return search_run(search, "np/cnp-on-loss", "np: CNPs on loss");
}

void search_np(struct search *search)
{
    const struct testbed *testbed = search->testbed;
    uint64_t limit_bps = testbed->limits.rate_bps ? testbed->limits.rate_bps : UINT64_MAX;
    struct pace pace = { .rate_bps = (double)min_u64(testbed->link.rate_bps, limit_bps) };

    if (!search_gates(search, ROLE_NP) || !find_pace(search, &pace))
        return;
    if (pace.gap_ns > 0 && search_wants(search, "np.limiter_scope", NULL) &&
        !find_scope(search, &pace))
        return;
    if (pace.gap_ns > 0 && search_wants(search, "np.cnp_capacity", NULL) &&
        !find_capacity(search, &pace))
        return;
    if (!search_wants(search, "np.cnp_on_nak", NULL) || find_cnps_on_loss(search, &pace))
        search_np_transport(search);
}
