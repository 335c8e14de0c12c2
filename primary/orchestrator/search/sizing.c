#include "common/roce/wire.h"
#include "primary/orchestrator/search/search.h"

#define CEILING_MARGIN 0.95 /* a tester at its very ceiling never catches up */
#define SAMPLES_LEAST 40
#define SAMPLES_FIRST 128
#define SAMPLES_MOST 4000.0
#define TESTER_SHORTFALLS (INVARIANT_STIMULUS_RATE | INVARIANT_PACKET_SPACING | INVARIANT_NO_DROPS)

double search_rate_bps(const struct search *search, uint32_t mtu_bytes, uint32_t qps)
{
    enum role role = search->path->role;
    double send_pps = fmin(qps * search->lane.send_pps, search->port.send_pps);
    double receive_pps = fmin(qps * search->lane.receive_pps, search->port.receive_pps);
    double pps =
        fmin(role == ROLE_RP ? INFINITY : send_pps, role == ROLE_NP ? INFINITY : receive_pps);

    return floor(
        fmin(search->top_bps, CEILING_MARGIN * pps * (mtu_bytes + SEARCH_HEADER_BYTES) * 8));
}

/* A sender's depth may keep a slow lane from dropping, and its backlog then passes for a delay. */
bool search_can_measure(const struct search *search, const char *key, uint32_t mtu_bytes)
{
    return !text_is(key, parameter_key(RP_ETS_LATENCY)) ||
           search->lane.receive_pps * (mtu_bytes + SEARCH_HEADER_BYTES) * 8 >= search->link_bps;
}

uint32_t search_largest_mtu_bytes(const struct search *search)
{
    return search->scale.mtu_bytes ?: search->path->mtu_bytes;
}

uint32_t search_mtu_bytes(const struct search *search, uint32_t least_bytes, double bps,
                          uint32_t qps)
{
    double wanted_bps = floor(fmin(bps, search->top_bps));
    uint32_t mtu_bytes = least_bytes;

    while (mtu_bytes < search->path->mtu_bytes &&
           search_rate_bps(search, mtu_bytes, qps) < wanted_bps)
        mtu_bytes *= 2;
    return search->scale.mtu_bytes ?: mtu_bytes;
}

double search_answer_ns(const struct search *search)
{
    return 2 * (search->round_trip_ns + search->noise_ns + (double)search->testbed.tester.lead_ns);
}

uint32_t search_depth(const struct search *search, double bps, uint32_t message_bytes)
{
    return (uint32_t)fmin(ceil(search_answer_ns(search) * bps / 8e9 / message_bytes) + 2,
                          SCENARIO_DEPTH_MAX);
}

double search_length_ns(const struct search *search, double share)
{
    return search->noise_ns / share;
}

double search_first_samples(const struct search *search)
{
    return fmin(SAMPLES_FIRST * (1 + pow(search->noise_ns / 2000, 2)), SAMPLES_MOST / 8);
}

double search_more_samples(const struct search *search, const struct search_result *result,
                           enum parameter_id id, double samples)
{
    double low = search_low(result, id), high = search_high(result, id);
    /* No delay is shorter than this and matters. */
    double excess = (high - low) / fmax((high + low) / 2, 200) / (search->rough ? 0.2 : 0.05);

    return excess > 1 ? fmin(2 * samples * excess * excess, SAMPLES_MOST) : 0;
}

uint32_t search_samples(const struct search *search, double wanted, double each_ns)
{
    double time_ns = fmin(0.9 * search->longest_ns, fmax(2e9, search->shortest_ns));

    return (uint32_t)fmax(fmin(wanted, time_ns / each_ns), SAMPLES_LEAST);
}

static uint32_t mtu_of(const struct search *search, const struct scenario *scenario)
{
    return search->scale.mtu_bytes ?: scenario->mtu_bytes ?: search->testbed.link.mtu_bytes;
}

/* Rules and sequences count packets, so they would mean something else with larger ones. */
static bool raise_mtu(const struct search *search, struct scenario *scenario)
{
    uint32_t mtu_bytes = mtu_of(search, scenario);
    bool helps = false;

    for (size_t i = 0; i < scenario->flow_count; i++)
        helps |= scenario->flows[i].message_bytes > mtu_bytes;
    for (size_t i = 0; i < scenario->rule_count; i++)
        helps &= scenario->rules[i].psn == CONFIG_ANY && scenario->rules[i].every == 1;
    if (!helps || scenario->step_count || search->scale.mtu_bytes ||
        mtu_bytes >= search->path->mtu_bytes)
        return false;
    scenario->mtu_bytes = (uint32_t)min_u64(4 * (uint64_t)mtu_bytes, search->path->mtu_bytes);
    return true;
}

static void halve(struct rate *rate)
{
    rate->value = rate->kind == RATE_BPS ? ceil(rate->value / 2) : rate->value / 2;
}

static bool halve_rates(struct scenario *scenario)
{
    if (scenario->step_count)
        return false;
    for (size_t i = 0; i < scenario->flow_count; i++)
        halve(&scenario->flows[i].rate);
    for (size_t i = 0; i < scenario->phase_count; i++)
        halve(&scenario->phases[i].rate);
    return true;
}

/* A pause holds the tester back too, but is the fabric's doing, and the search's to avoid. */
static bool was_spoilt(const struct search_result *trial)
{
    unsigned blamed = trial->broken & INVARIANT_NO_PAUSE ? INVARIANT_NO_DROPS : TESTER_SHORTFALLS;

    return !(trial->broken & INVARIANT_DEVICE_ANSWERED) &&
           FIND(m, trial->measurements, m->withheld_by & blamed && parameter_find(m->key));
}

bool search_back_off(const struct search *search, struct search_step *step, bool again)
{
    const struct search_result *trial = step->result->last;

    if (!was_spoilt(trial))
        return false;
    /* A stall is chance, whatever the load. */
    if (trial->broken & INVARIANT_NO_STALL)
        return !again;
    step->scenario = scenario_copy(&step->scenario);
    return (!step->keeps_mtu && raise_mtu(search, &step->scenario)) ||
           (!step->keeps_rate && halve_rates(&step->scenario));
}

/* The packets that a group would send if nothing but its depth held it back. */
static double offered_packets(const struct search *search, const struct scenario *scenario,
                              const struct flow_conf *flow)
{
    uint64_t link_bps = search->testbed.link.rate_bps, at_ns = flow->start_ns;
    uint64_t stop_ns = min_u64(flow->stop_ns, scenario->duration_ns);
    double most_bps = search->link_bps * flow->receivers, bits = 0;
    double bps = (double)rate_bps(flow->rate, link_bps);

    /* Twice one message a round trip, which may be shorter than the gates saw it. */
    if (scenario->role == ROLE_RP && flow->depth == 1 && search->round_trip_ns > 0)
        most_bps =
            fmin(most_bps, (double)flow->senders * flow->qps * 16e9 *
                               (flow->message_bytes + SEARCH_HEADER_BYTES) / search->round_trip_ns);
    for (size_t i = 0; i <= scenario->phase_count && at_ns < stop_ns; i++) {
        const struct phase_conf *phase = i < scenario->phase_count ? &scenario->phases[i] : NULL;
        uint64_t until_ns = max_u64(phase ? min_u64(phase->at_ns, stop_ns) : stop_ns, at_ns);

        bits += fmin(bps, most_bps) * (double)(until_ns - at_ns) / 1e9;
        at_ns = until_ns;
        if (phase && phase->rate.kind &&
            (*phase->flows ? text_is(phase->flows, flow->name) : !flow->crowd))
            bps = (double)rate_bps(phase->rate, link_bps);
    }
    return bits / 8 / (fmin(flow->message_bytes, mtu_of(search, scenario)) + SEARCH_HEADER_BYTES);
}

uint64_t search_cap_packets(const struct search *search, struct scenario *scenario)
{
    double offered[SCENARIO_GROUPS_MAX] = { 0 }, total = 0;
    uint64_t capped = 0;

    for (size_t i = 0; i < scenario->flow_count && !scenario->step_count; i++)
        if (!scenario->flows[i].messages)
            total += offered[i] = offered_packets(search, scenario, &scenario->flows[i]);
    if (total <= SEARCH_PACKETS_MAX)
        return 0;
    *scenario = scenario_copy(scenario);
    for (size_t i = 0; i < scenario->flow_count; i++) {
        struct flow_conf *flow = &scenario->flows[i];
        double round = (double)flow->senders * flow->qps *
                       roce_message_packets(flow->message_bytes, mtu_of(search, scenario));
        /* A small group, such as a probe, would gain nothing by a cap and might reach it. */
        if (offered[i] * SCENARIO_GROUPS_MAX < SEARCH_PACKETS_MAX)
            continue;
        flow->messages = (uint64_t)ceil(SEARCH_PACKETS_MAX * offered[i] / total / round);
        capped |= UINT64_C(1) << i;
    }
    return capped;
}
