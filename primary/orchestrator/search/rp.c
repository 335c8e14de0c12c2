/* The sender NIC: first which controller it runs, and then that controller's parameters. */
#include "primary/orchestrator/search/rp.h"

#define MESSAGE_BYTES 65536U
#define PACKET_MIN_NS 80.0  /* a finer clock than this is not worth the packets */
#define PACKET_MAX_NS 500.0 /* and a coarser one blurs the rate after a deep cut */
#define LEAD_NS 30e3
#define LEAD_PACKETS 100
#define LEAD_NOISES 20
#define LIGHT_BPS 10e9        /* well above any usual floor */
#define FULL_SHARE 0.98       /* of the link */
#define HIGH_FLOOR_SHARE 0.25 /* what two usual cuts leave */
#define FLOOR_NS 20e6
#define FLOOR_CNPS 4000
#define GROWTH 8
#define ETS_IDLE_MESSAGES 100
#define ETS_FIRST_MESSAGES 45
#define ETS_MESSAGES_MIN 100
#define ETS_MARGIN 0.022 /* of the delay, which the number of messages is chosen for */
#define ETS_ROUGH_MARGIN 0.06
#define ETS_ROUGH_RATIO 1.5 /* of its bounds: enough to tell a departure */
#define ETS_PACKETS_MAX 4e6

#define OF_STEPS RP_OF_RECOVERY, RP_DECREASE_PERIOD, RP_FIRST_CUT, RP_ALPHA_HALF_LIFE
#define OF_NAMING RP_CONTROLLER, RP_HEEDS_CNP, RP_DCQCN

static bool runs(const struct search_result *result, enum rp_controller controller)
{
    const struct measurement *m = search_measured(result, RP_CONTROLLER);

    return m && text_is(m->value.choice, parameters[RP_CONTROLLER].key.choices[controller]);
}

static bool bounds_or_answers(const struct search_result *trial, enum parameter_id id)
{
    return rp_bounds(trial, id) || rp_answers(trial, id);
}

static double packet_time_ns(const struct search *search, uint32_t mtu_bytes)
{
    return search_packets_ns(1, search->scale.mtu_bytes ?: mtu_bytes, search->link_bps);
}

static uint32_t choose_mtu(const struct search *search)
{
    uint32_t mtu_bytes = SEARCH_MTU_BYTES;

    while (mtu_bytes < search->path->mtu_bytes &&
           search_packets_ns(1, mtu_bytes, search->link_bps) < PACKET_MIN_NS)
        mtu_bytes *= 2;
    return search_mtu_bytes(search, mtu_bytes, search->link_bps, 1);
}

static struct rp_known first_guesses(const struct search *search, double min_rate_bps)
{
    const struct search_result *steps = rp_recall(search, rp_bounds, RP_INCREASE_PERIOD);
    uint32_t mtu_bytes = choose_mtu(search);
    bool slow = mtu_bytes > SEARCH_MTU_BYTES && packet_time_ns(search, mtu_bytes) > PACKET_MAX_NS;
    double packet_bits = 8 * ((slow ? SEARCH_MTU_BYTES : mtu_bytes) + SEARCH_HEADER_BYTES);
    double packet_ns = packet_bits * 1e9 / search->link_bps;

    return (struct rp_known){
        .mtu_bytes = mtu_bytes,
        .message_bytes = slow ? SEARCH_MTU_BYTES : MESSAGE_BYTES,
        .packet_bits = packet_bits,
        .packet_ns = packet_ns,
        .lead_ns = fmax(fmax(LEAD_NS, LEAD_PACKETS * packet_ns),
                        fmax(LEAD_NOISES * search->noise_ns, search->round_trip_ns)),
        .min_rate_bps = min_rate_bps > 0 ? min_rate_bps : rp_guess(search, RP_MIN_RATE, 100e6),
        .first_cut = rp_guess(search, RP_FIRST_CUT, 0.5),
        .decrease_period_ns = rp_guess(search, RP_DECREASE_PERIOD, 4e3),
        .half_life_ns = rp_guess(search, RP_ALPHA_HALF_LIFE, 142e3),
        .increase_period_ns = rp_guess(search, RP_INCREASE_PERIOD, 300e3),
        .reset_bytes =
            steps->observed.recovery.timer_only ? INFINITY : rp_guess(search, RP_BYTE_RESET, 2e6),
        .every_cnp_cuts =
            rp_recall(search, bounds_or_answers, RP_DECREASE_PERIOD)->observed.cuts.every_cnp,
    };
}

/* Gives each of the open scenario's groups that rate, as far as its share of the link allows. */
static void set_load(struct search *search, double bps, double share, unsigned groups)
{
    struct scenario *scenario = &search->scenario;
    bool one_address = search_addresses(&search->testbed, PORT_RP) < 2;

    scenario->mtu_bytes = choose_mtu(search);
    scenario_set_rate(scenario,
                      floor(fmin(fmin(bps, share * search->link_bps),
                                 search_rate_bps(search, scenario->mtu_bytes, 1) / groups)));
    for (size_t i = 0; one_address && i < scenario->flow_count; i++)
        scenario->flows[i].first_receiver = 0;
}

/* A sender that is slow to fall needs more time, and one with a high floor more load. */
static const struct search_result *name_controller(struct search *search)
{
    const struct search_result *result = NULL;

    for (int round = 0; round < 3; round++) {
        struct scenario *scenario = search_open(search, "rp/controller", 0);
        struct scenario unstretched = *scenario;

        if (round == 1)
            scenario = search_open(search, "rp/controller",
                                   fmin(4 * (double)scenario->duration_ns, search->longest_ns));
        for (size_t i = 0; i < scenario->rule_count; i++)
            scenario->rules[i].period_ns = unstretched.rules[i].period_ns;
        set_load(search, round ? INFINITY : LIGHT_BPS, round < 2 ? 0.5 : FULL_SHARE, 1);
        for (size_t i = 0; i < scenario->flow_count; i++)
            scenario->flows[i].depth *= round ? 32 : 1;
        result = search_run(search, "rp: a longer round trip, and then sustained CNPs");
        if (!result->ran || search_measured(result, RP_CONTROLLER) ||
            search_measured(result, RP_HEEDS_CNP))
            break;
    }
    return result;
}

static void find_floor(struct search *search, size_t since)
{
    double duration_ns =
        fmax(FLOOR_NS, search->shortest_ns) / (since < search->step_count ? 1 : GROWTH);

    for (int round = 0;
         round < 2 && rp_lacks(search, since, RP_MIN_RATE) && duration_ns < search->longest_ns;
         round++) {
        struct scenario *scenario =
            search_open(search, "rp/floor", fmin(duration_ns *= GROWTH, search->longest_ns));
        double wanted_bps = 4 * rp_guess(search, RP_MIN_RATE, 0);

        set_load(search, fmax(LIGHT_BPS, wanted_bps),
                 wanted_bps > search->link_bps ? FULL_SHARE : 0.5, 1);
        if (scenario->rule_count)
            scenario->rules[0].period_ns =
                whole_ns(fmax(duration_ns / GROWTH, FLOOR_NS) / FLOOR_CNPS);
        search_run(search, "rp: sustained CNPs");
    }
}

static void find_scope(struct search *search, double min_rate_bps)
{
    search_open(search, "rp/limiter-scope", 0);
    set_load(search, fmax(LIGHT_BPS / 2, 4 * min_rate_bps), 0.25, 3);
    search_run(search, "rp: who slows down together");
}

/* Returns the rate at which the sender fills a message, or NAN. */
static double find_congestion_control(struct search *search)
{
    size_t since = search->step_count;
    /* A search for single keys comes after one that has named the controller. */
    const struct search_result *result = rp_latest(search, rp_answers, RP_CONTROLLER, true);
    bool named = result->ran && search->only_keys && !search_wants(search, OF_NAMING);

    if (!named)
        result = name_controller(search);
    if (runs(result, CONTROLLER_RTT) && search_wants(search, RP_TARGET_RTT))
        search_rp_target(search);
    if (!rp_may_be_dcqcn(result) || !(named || search_measured(result, RP_HEEDS_CNP)))
        return result->observed.rate_floor.burst_bps;
    find_floor(search, since);

    struct rp_known known = first_guesses(search, result->observed.rate_floor.during_bps);

    /* Cuts that end on the floor would seem shallow, and no light load could be slowed. */
    if (known.min_rate_bps > HIGH_FLOOR_SHARE * search->link_bps)
        return result->observed.rate_floor.burst_bps;
    if ((!search_wants(search, OF_STEPS, RP_CONTROLLER) || search_rp_cuts(search, &known)) &&
        (search_wants(search, RP_OF_RECOVERY) || rp_lacks(search, since, RP_CONTROLLER)))
        search_rp_recovery(search, &known);
    if (rp_lacks(search, since, RP_LIMITER_SCOPE))
        find_scope(search, known.min_rate_bps);
    return result->observed.rate_floor.burst_bps;
}

/* How long the load must last for a narrow interval, to which its packet time adds. */
static double ets_load_ns(const struct search_result *result, double share, double packet_ns)
{
    double loaded_ns = result->observed.ets.loaded_ns;
    double delay_ns = search_middle(result, RP_ETS_LATENCY);
    double margin_ns = share * (isnan(delay_ns) ? loaded_ns : delay_ns) -
                       (packet_ns + result->observed.ets.bias_ns) / 2;
    double deviations =
        result->observed.ets.deviation_ns / fmax(margin_ns, share * delay_ns / 4 + packet_ns / 8);

    return fmax(4 * deviations * deviations, ETS_MESSAGES_MIN) * loaded_ns;
}

static bool knows_ets_latency(const struct search *search, const struct search_result *result)
{
    return search_measured(result, RP_ETS_LATENCY) ||
           (search->rough && search_high(result, RP_ETS_LATENCY) <
                                 ETS_ROUGH_RATIO * search_low(result, RP_ETS_LATENCY));
}

static const struct search_result *run_ets(struct search *search, uint32_t mtu_bytes,
                                           double idle_ns, double load_ns)
{
    struct scenario *scenario = search_open(search, "rp/ets-latency", idle_ns + load_ns);
    struct flow_conf *flow = search_flow(search, "background");

    scenario->mtu_bytes = mtu_bytes;
    flow->start_ns = whole_ns(idle_ns);
    flow->depth =
        (uint32_t)max_u64(flow->depth, search_depth(search, search->link_bps, flow->message_bytes));
    search->keeps_rate = true;
    return search_run(search, "rp: a light class under load");
}

static void find_ets_latency(struct search *search)
{
    double trip_ns = search->round_trip_ns + 2 * search->noise_ns +
                     3 * packet_time_ns(search, search->path->mtu_bytes);
    double idle_ns =
        fmax(fmax(RP_MARGIN_NS, ETS_IDLE_MESSAGES * trip_ns), 0.3 * search->shortest_ns);
    double load_ns =
        fmax(ETS_FIRST_MESSAGES * trip_ns + RP_MARGIN_NS / 2, 0.7 * search->shortest_ns);
    const struct search_result *result = run_ets(search, choose_mtu(search), idle_ns, load_ns);

    for (int round = 0;
         round < 4 && result->observed.kinds & OBSERVED_ETS && !knows_ets_latency(search, result);
         round++) {
        /* Large packets make a long load cheaper, if the delay is long enough to afford them. */
        bool large = packet_time_ns(search, search->path->mtu_bytes) <
                     ETS_MARGIN * search_low(result, RP_ETS_LATENCY);
        uint32_t mtu_bytes = large ? search->path->mtu_bytes : choose_mtu(search);
        double packet_ns = packet_time_ns(search, mtu_bytes);
        double longest_ns = fmin(search->longest_ns - idle_ns, ETS_PACKETS_MAX * packet_ns);

        if (load_ns >= longest_ns)
            return;
        load_ns =
            fmin(fmax(ets_load_ns(result, search->rough ? ETS_ROUGH_MARGIN : ETS_MARGIN, packet_ns),
                      1.5 * load_ns),
                 longest_ns);
        result = run_ets(search, mtu_bytes, idle_ns, load_ns);
    }
}

void search_rp(struct search *search)
{
    double burst_bps =
        search_wants(search, OF_NAMING, OF_STEPS, RP_MIN_RATE, RP_LIMITER_SCOPE, RP_TARGET_RTT)
            ? find_congestion_control(search)
            : NAN;

    /*
     * A NIC that outruns link.rate, as software does, cannot be given a full load. Noise that is
     * longer than a message only makes it seem to.
     */
    bool outruns = burst_bps > 1.5 * search->link_bps &&
                   8e9 * MESSAGE_BYTES / search->link_bps > 2 * search->noise_ns;

    if (search_wants(search, RP_ETS_LATENCY) && !outruns &&
        search_can_measure(search, parameter_key(RP_ETS_LATENCY), choose_mtu(search)))
        find_ets_latency(search);
    search_requester(search);
}
