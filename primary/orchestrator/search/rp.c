/* The sender NIC: first whether it is DCQCN at all, then each parameter from those before it. */
#include "primary/orchestrator/search/rp.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#define MTU_BYTES 1024U /* of the scenarios */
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

void rp_list_add(struct rp_list *list, const char *format, ...)
{
    char group[256];
    va_list args;

    va_start(args, format);
    vsnprintf(group, sizeof(group), format, args);
    va_end(args);
    snprintf(list->text + list->length, sizeof(list->text) - list->length, "%s{%s}",
             list->length ? "," : "", group);
    list->length += strlen(list->text + list->length);
}

static double number_or_nan(const json_t *value)
{
    return json_is_number(value) ? json_number_value(value) : NAN;
}

double rp_observed(const json_t *result, const char *fact, const char *member)
{
    return number_or_nan(json_object_get(search_observed(result, fact), member));
}

double rp_side(const json_t *result, const char *key, const char *side)
{
    const json_t *entry = search_measured(result, key);

    if (!entry)
        entry = json_object_get(json_object_get(result, "undetermined"), key);
    return number_or_nan(json_object_get(entry, side));
}

static bool is_denied(const json_t *result, const char *key)
{
    return json_is_false(json_object_get(search_measured(result, key), "value"));
}

bool rp_may_go_on(const json_t *result)
{
    return json_object_size(result) && !is_denied(result, "rp.heeds_cnp") &&
           !is_denied(result, "rp.dcqcn");
}

/* Keeps the paced load of a scenario's groups within the testbed's limit. */
static void limit_load(struct search *search, double share, unsigned groups)
{
    const struct testbed *testbed = search->testbed;
    double allowed_bps = floor((double)testbed->limits.rate_bps / groups);

    if (allowed_bps > 0 && allowed_bps < share * (double)testbed->link.rate_bps)
        search_set(search, "flows.rate=%.0fbps", allowed_bps);
}

static const json_t *run_floor(struct search *search)
{
    double duration_ns = fmax(FLOOR_NS, (double)search->testbed->tester.min_duration_ns);
    double longest_ns = (double)search_longest_ns(search->testbed);
    const json_t *result;

    for (int round = 0;; round++) {
        limit_load(search, 0.5, 1);
        search_set(search, "duration=%.0fns", fmin(duration_ns, longest_ns));
        /* A sender that is slow to fall needs more time, and its CNPs no further apart. */
        if (round)
            search_set(search, "rules.0.period=%.0fns", duration_ns / GROWTH / FLOOR_CNPS);
        result = search_run(search, "rp/floor", "rp: sustained CNPs");
        if (!rp_may_go_on(result) || search_measured(result, "rp.min_rate") || round == 2 ||
            duration_ns >= longest_ns)
            return result;
        duration_ns *= GROWTH;
    }
}

static uint32_t count_addresses(const struct testbed *testbed)
{
    for (const struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count; h++)
        for (size_t p = 0; p < h->port_count; p++)
            if (h->ports[p].roles & PORT_RP)
                return h->ports[p].addresses;
    return 1;
}

/* Returns false if the search must return. */
static bool find_scope(struct search *search, struct rp_known *known)
{
    uint32_t addresses = count_addresses(search->testbed);
    const json_t *result;

    if (addresses < 2)
        search_set(search, "flows.first_receiver=0");
    limit_load(search, 0.25, 3);
    if (!(result = search_run(search, "rp/limiter-scope", "rp: who slows down together")))
        return false;
    known->addresses = strcmp(search_choice(result, "rp.limiter_scope"), "qp") ? addresses : 1;
    return true;
}

/* At the scenario's MTU, unless the search's scale sets another. */
static double packet_time_ns(const struct search *search, uint32_t mtu_bytes)
{
    uint32_t payload_bytes = search->scale.mtu_bytes ? search->scale.mtu_bytes : mtu_bytes;

    return 8e9 * (payload_bytes + FRAMING_BYTES) / (double)search->testbed->link.rate_bps;
}

static void fit_dcqcn(struct search *search, const json_t *floor_result)
{
    double packet_ns = packet_time_ns(search, MTU_BYTES);
    double path_bytes = search->round_trip_ns * (double)search->testbed->link.rate_bps / 8e9;
    struct rp_known known = {
        .packet_ns = packet_ns,
        .lead_ns =
            fmax(fmax(LEAD_NS, LEAD_PACKETS * packet_ns), LEAD_ROUND_TRIPS * search->round_trip_ns),
        .depth =
            (uint32_t)fmin(fmax(ceil(2 * path_bytes / RP_MESSAGE_BYTES), DEPTH_MIN), DEPTH_MAX),
        .min_rate_bps = rp_observed(floor_result, "rate_floor", "during_bps"),
    };
    bool recovery = search_wants(search, "rp.increase_period", "rp.byte_reset", "rp.ai_rate",
                                 "rp.hai_rate", NULL);
    bool gap = recovery || search_wants(search, "rp.decrease_period", NULL);
    bool fading = gap || search_wants(search, "rp.first_cut", "rp.alpha_half_life", NULL);

    if (!fading && !search_wants(search, "rp.limiter_scope", NULL))
        return;
    if (find_scope(search, &known) && fading && search_rp_fading(search, &known) && gap &&
        search_rp_cut_gap(search, &known) && recovery)
        search_rp_recovery(search, &known);
}

/* Returns the rate at which the sender fills a message, or NAN. */
static double find_congestion_control(struct search *search)
{
    const json_t *result;

    limit_load(search, 0.6, 1);
    result = search_run(search, "rp/no-cnp", "rp: a longer round trip, and no CNP");
    if (!result || is_denied(result, "rp.dcqcn"))
        return NAN;
    result = run_floor(search);
    if (rp_may_go_on(result) && search_measured(result, "rp.heeds_cnp"))
        fit_dcqcn(search, result);
    return rp_observed(result, "rate_floor", "burst_bps");
}

/* How long the load must last for a narrow interval, to which its packet time adds. */
static double ets_load_ns(const json_t *result, double packet_ns)
{
    double loaded_ns = rp_observed(result, "ets", "loaded_ns");
    double delay_ns =
        (rp_side(result, "rp.ets_latency", "low") + rp_side(result, "rp.ets_latency", "high")) / 2;
    double margin_ns = ETS_MARGIN * (isnan(delay_ns) ? loaded_ns : delay_ns) - packet_ns / 2;
    double deviations = rp_observed(result, "ets", "deviation_ns") / fmax(margin_ns, packet_ns / 8);

    return fmax(4 * deviations * deviations, ETS_MESSAGES_MIN) * loaded_ns;
}

static bool knows_ets_latency(const struct search *search, const json_t *result)
{
    return search_measured(result, "rp.ets_latency") ||
           (search->rough && rp_side(result, "rp.ets_latency", "high") <
                                 ETS_ROUGH_RATIO * rp_side(result, "rp.ets_latency", "low"));
}

static void find_ets_latency(struct search *search)
{
    const struct testbed *testbed = search->testbed;
    const json_t *result = search_run(search, "rp/ets-latency", "rp: a light class under load");
    double small_ns = packet_time_ns(search, MTU_BYTES);
    double large_ns = packet_time_ns(search, testbed->link.mtu_bytes);
    double lead_ns = fmax(ETS_LEAD_NS, 0.3 * (double)testbed->tester.min_duration_ns);
    double load_ns = 0;

    for (int round = 0;
         round < 3 && search_observed(result, "ets") && !knows_ets_latency(search, result);
         round++) {
        /* Large packets make a long load cheaper, if the delay is long enough to afford them. */
        bool large = large_ns < ETS_MARGIN * rp_side(result, "rp.ets_latency", "low");
        double packet_ns = large ? large_ns : small_ns;
        double longest_ns =
            fmin((double)search_longest_ns(testbed) - lead_ns, ETS_PACKETS_MAX * packet_ns);

        if (load_ns >= longest_ns)
            return;
        load_ns = fmin(fmax(ets_load_ns(result, packet_ns), 1.3 * load_ns), longest_ns);
        if (large)
            search_set(search, "mtu=max");
        search_set(search, "duration=%.0fns", lead_ns + load_ns);
        search_set(search, "flows.background.start=%.0fns", lead_ns);
        result = search_run(search, "rp/ets-latency", "rp: a light class under load, for longer");
    }
}

void search_rp(struct search *search)
{
    double burst_bps = NAN;

    if (!search_gates(search, ROLE_RP))
        return;
    if (search_wants(search, "rp.heeds_cnp", "rp.dcqcn", "rp.min_rate", "rp.limiter_scope",
                     "rp.first_cut", "rp.alpha_half_life", "rp.decrease_period",
                     "rp.increase_period", "rp.byte_reset", "rp.ai_rate", "rp.hai_rate", NULL))
        burst_bps = find_congestion_control(search);
    /* A NIC that outruns link.rate, as software does, cannot be given a full load. */
    if (search_wants(search, "rp.ets_latency", NULL) &&
        !(burst_bps > 1.5 * (double)search->testbed->link.rate_bps))
        find_ets_latency(search);
    search_rp_transport(search);
}
