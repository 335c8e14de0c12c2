/* The sender NIC: first whether it is DCQCN at all, then each parameter from those before it. */
#include "primary/orchestrator/search/rp.h"

#define FRAMING_BYTES 82U
#define LEAD_NS 30e3
#define LEAD_PACKETS 100
#define LEAD_ROUND_TRIPS 3
#define DEPTH_MIN 4
#define DEPTH_MAX 256
#define FLOOR_NS 20e6
#define FLOOR_CNPS 4000
#define GROWTH 8
#define ETS_LEAD_NS 3e6
#define ETS_MESSAGES_MIN 100
#define ETS_MARGIN 0.022    /* of the delay, which the number of messages is chosen for */
#define ETS_ROUGH_RATIO 1.5 /* of its bounds: enough to tell a departure */
#define ETS_PACKETS_MAX 4e6

/* The parameters that come from each stage of the search, or from a later one that builds on it. */
#define FROM_RECOVERY RP_INCREASE_PERIOD, RP_BYTE_RESET, RP_AI_RATE, RP_HAI_RATE
#define FROM_CUT_GAP FROM_RECOVERY, RP_DECREASE_PERIOD
#define FROM_FADING FROM_CUT_GAP, RP_FIRST_CUT, RP_ALPHA_HALF_LIFE
#define FROM_SCOPE FROM_FADING, RP_LIMITER_SCOPE
#define FROM_FLOOR FROM_SCOPE, RP_MIN_RATE, RP_HEEDS_CNP, RP_DCQCN

static bool fails(const struct search_result *result, enum parameter_id check)
{
    const struct measurement *m = search_measured(result, check);

    return m && m->value.kind == VALUE_FLAG && m->value.number == 0;
}

bool rp_may_be_dcqcn(const struct search_result *result)
{
    return result->ran && !fails(result, RP_HEEDS_CNP) && !fails(result, RP_DCQCN);
}

struct rule_conf rp_cnp_train(const char *flows, double period_ns, double from_ns, double until_ns)
{
    struct rule_conf rule = scenario_new_rule(ACTION_CNP, flows);

    rule.period_ns = whole_ns(period_ns);
    rule.from_ns = whole_ns(from_ns);
    rule.until_ns = whole_ns(until_ns);
    return rule;
}

static const struct search_result *run_floor(struct search *search)
{
    double duration_ns = fmax(FLOOR_NS, search->shortest_ns);

    for (int round = 0;; round++) {
        struct scenario *scenario =
            search_open(search, "rp/floor", fmin(duration_ns, search->longest_ns));

        search_limit_load(search, 0.5, 1);
        /* A sender that is slow to fall needs more time, and its CNPs no further apart. */
        if (round && scenario->rule_count)
            scenario->rules[0].period_ns = whole_ns(duration_ns / GROWTH / FLOOR_CNPS);

        const struct search_result *result = search_run(search, "rp: sustained CNPs");

        if (!rp_may_be_dcqcn(result) || search_measured(result, RP_MIN_RATE) || round == 2 ||
            duration_ns >= search->longest_ns)
            return result;
        duration_ns *= GROWTH;
    }
}

/* Returns over how many addresses QPs must spread to get a limiter each. */
static uint32_t find_scope(struct search *search)
{
    uint32_t addresses = (uint32_t)max_u64(search_addresses(&search->testbed, PORT_RP), 1);
    struct scenario *scenario = search_open(search, "rp/limiter-scope", 0);

    for (size_t i = 0; addresses < 2 && i < scenario->flow_count; i++)
        scenario->flows[i].first_receiver = 0;
    search_limit_load(search, 0.25, 3);

    const struct measurement *scope =
        search_measured(search_run(search, "rp: who slows down together"), RP_LIMITER_SCOPE);

    return scope && text_is(scope->value.choice, "qp") ? 1 : addresses;
}

/* At the scenario's MTU, unless the search's scale sets another. */
static double packet_time_ns(const struct search *search, uint32_t mtu_bytes)
{
    uint32_t payload_bytes = search->scale.mtu_bytes ? search->scale.mtu_bytes : mtu_bytes;

    return 8e9 * (payload_bytes + FRAMING_BYTES) / search->link_bps;
}

static void fit_dcqcn(struct search *search, const struct search_result *floor_result)
{
    double packet_ns = packet_time_ns(search, SEARCH_MTU_BYTES);
    double path_bytes = search->round_trip_ns * search->link_bps / 8e9;
    struct rp_known known = {
        .packet_ns = packet_ns,
        .lead_ns =
            fmax(fmax(LEAD_NS, LEAD_PACKETS * packet_ns), LEAD_ROUND_TRIPS * search->round_trip_ns),
        .depth =
            (uint32_t)fmin(fmax(ceil(2 * path_bytes / RP_MESSAGE_BYTES), DEPTH_MIN), DEPTH_MAX),
        .min_rate_bps = floor_result->observed.rate_floor.during_bps,
        .addresses = find_scope(search),
    };

    if (search_wants(search, FROM_FADING) && search_rp_fading(search, &known) &&
        search_wants(search, FROM_CUT_GAP) && search_rp_cut_gap(search, &known) &&
        search_wants(search, FROM_RECOVERY))
        search_rp_recovery(search, &known);
}

/* Returns the rate at which the sender fills a message, or NAN. */
static double find_congestion_control(struct search *search)
{
    search_open(search, "rp/no-cnp", 0);
    search_limit_load(search, 0.6, 1);
    if (fails(search_run(search, "rp: a longer round trip, and no CNP"), RP_DCQCN))
        return NAN;

    const struct search_result *result = run_floor(search);

    if (rp_may_be_dcqcn(result) && search_measured(result, RP_HEEDS_CNP) &&
        search_wants(search, FROM_SCOPE))
        fit_dcqcn(search, result);
    return result->observed.rate_floor.burst_bps;
}

/* How long the load must last for a narrow interval, to which its packet time adds. */
static double ets_load_ns(const struct search_result *result, double packet_ns)
{
    double loaded_ns = result->observed.ets.loaded_ns;
    double delay_ns =
        (search_low(result, RP_ETS_LATENCY) + search_high(result, RP_ETS_LATENCY)) / 2;
    double margin_ns = ETS_MARGIN * (isnan(delay_ns) ? loaded_ns : delay_ns) - packet_ns / 2;
    double deviations = result->observed.ets.deviation_ns / fmax(margin_ns, packet_ns / 8);

    return fmax(4 * deviations * deviations, ETS_MESSAGES_MIN) * loaded_ns;
}

static bool knows_ets_latency(const struct search *search, const struct search_result *result)
{
    return search_measured(result, RP_ETS_LATENCY) ||
           (search->rough && search_high(result, RP_ETS_LATENCY) <
                                 ETS_ROUGH_RATIO * search_low(result, RP_ETS_LATENCY));
}

static void find_ets_latency(struct search *search)
{
    search_open(search, "rp/ets-latency", 0);

    const struct search_result *result = search_run(search, "rp: a light class under load");
    double small_ns = packet_time_ns(search, SEARCH_MTU_BYTES);
    double large_ns = packet_time_ns(search, search->testbed.link.mtu_bytes);
    double lead_ns = fmax(ETS_LEAD_NS, 0.3 * search->shortest_ns);
    double load_ns = 0;

    for (int round = 0;
         round < 3 && result->observed.kinds & OBSERVED_ETS && !knows_ets_latency(search, result);
         round++) {
        /* Large packets make a long load cheaper, if the delay is long enough to afford them. */
        bool large = large_ns < ETS_MARGIN * search_low(result, RP_ETS_LATENCY);
        double packet_ns = large ? large_ns : small_ns;
        double longest_ns = fmin(search->longest_ns - lead_ns, ETS_PACKETS_MAX * packet_ns);

        if (load_ns >= longest_ns)
            return;
        load_ns = fmin(fmax(ets_load_ns(result, packet_ns), 1.3 * load_ns), longest_ns);

        struct scenario *scenario = search_open(search, "rp/ets-latency", lead_ns + load_ns);

        if (large)
            scenario->mtu_bytes = 0; /* the link's */
        search_flow(search, "background")->start_ns = whole_ns(lead_ns);
        result = search_run(search, "rp: a light class under load, for longer");
    }
}

void search_rp(struct search *search)
{
    double burst_bps = search_wants(search, FROM_FLOOR) ? find_congestion_control(search) : NAN;

    /* A NIC that outruns link.rate, as software does, cannot be given a full load. */
    if (search_wants(search, RP_ETS_LATENCY) && !(burst_bps > 1.5 * search->link_bps))
        find_ets_latency(search);
    search_transport(search, ROLE_RP);
}
