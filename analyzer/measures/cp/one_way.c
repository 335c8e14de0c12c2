/* One-way delay from each sender, with the two clocks' offset and drift taken from the wire. */
#include "analyzer/measures/cp/transits.h"
#include "common/util/clock_offset.h"

struct sender_path {
    bool used;
    uint8_t near_host, far_host;
    struct clock_offset probes;
    struct clock_offset_fit fit;
    struct clock_offset_range offsets[2]; /* at the start and at the stop */
    struct histogram delays;
};

/* A timestamp may be wrong by its resolution, which must not pass for a tighter limit. */
static void add_probes(const struct transits *transits, const struct source_trial *trial,
                       struct sender_path *paths)
{
    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit packet = transits_arrived(transits, i);
        const struct plan_end *ends = trial->plan->flows[packet.flow].end;
        struct sender_path *path = &paths[sender_of(trial, packet.flow)];
        double arrived_ns =
            (double)transits_arrival(transits, i).time_ns + (double)trial->resolution_ns;

        path->probes.span_ns = (double)trial->plan->duration_ns;
        if (judged_conf(trial, packet.flow)->reverse) {
            clock_offset_add_back(&path->probes, (double)packet.sent_ns, arrived_ns);
            continue;
        }
        clock_offset_add_out(&path->probes, (double)packet.sent_ns, arrived_ns);
        path->used = true;
        path->near_host = ends[SIDE_REQUESTER].host;
        path->far_host = ends[SIDE_RESPONDER].host;
    }
}

static bool has_one_clock(const struct sender_path *path)
{
    return path->near_host == path->far_host;
}

/* The reason why its delays cannot be told, or NULL. */
static const char *fit_path(struct sender_path *path)
{
    bool both_ways = clock_offset_fit(&path->probes, &path->fit);

    if (has_one_clock(path))
        return NULL;
    if (!both_ways)
        return "nothing came back, so the hosts' clocks cannot be compared; add a flow with "
               "reverse = true, as cp/one-way-delay has";
    if (path->fit.round_trip_ns < 0)
        return "one of the hosts' clocks changed its pace, or its timestamps are wrong; shorten "
               "the trial";
    path->offsets[0] = clock_offset_offset(&path->probes, &path->fit, 0);
    path->offsets[1] = clock_offset_offset(&path->probes, &path->fit, path->probes.span_ns);
    return NULL;
}

static void count_delays(const struct transits *transits, const struct source_trial *trial,
                         struct sender_path *path, uint16_t sender)
{
    double offset_ns = path->offsets[0].value;
    double drift = (path->offsets[1].value - offset_ns) / path->probes.span_ns;

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit packet = transits_arrived(transits, i);
        double delay_ns = (double)(transits_arrival(transits, i).time_ns - packet.sent_ns) -
                          offset_ns - drift * (double)packet.sent_ns;

        if (trial->flows[packet.flow].sender == sender && !judged_conf(trial, packet.flow)->reverse)
            histogram_add(&path->delays, (uint64_t)llround(fmax(delay_ns, 0)));
    }
}

static struct estimate delay_at(const struct sender_path *path, double share)
{
    const struct clock_offset_range *ends = path->offsets;
    struct estimate delay = histogram_percentile(&path->delays, share);

    delay.low =
        fmax(0, delay.low - fmax(ends[0].high - ends[0].value, ends[1].high - ends[1].value));
    delay.high += fmax(ends[0].value - ends[0].low, ends[1].value - ends[1].low);
    return delay;
}

static const char *key_of(uint16_t sender, const char *name)
{
    return textf("one_way.sender_%u.%s", sender, name);
}

static void report_path(const struct transits *transits, const struct source_trial *trial,
                        struct sender_path *path, uint16_t sender, struct result *result)
{
    const char *obstacle = fit_path(path);
    struct topic median = { key_of(sender, "delay_p50"), "ns",
                            "median delay from the first bit out to the last bit in; the "
                            "interval covers any inequality of the two ways",
                            NULL };

    if (obstacle) {
        result_undetermined(result, median, obstacle);
        return;
    }
    count_delays(transits, trial, path, sender);
    result_figure(result, median, delay_at(path, 0.5));
    result_figure(
        result,
        (struct topic){ key_of(sender, "delay_p99"), "ns", "99th percentile of that delay", NULL },
        delay_at(path, 0.99));
    result_headline(result, textf("packets of sender %u took %s one way at the median", sender,
                                  quantity(delay_at(path, 0.5).value, "ns")));
    if (has_one_clock(path))
        return;
    result_observed(result, key_of(sender, "clock"),
                    json_pack("{s[fff] s[fff] sf}", "offset_ns", round(path->offsets[0].low),
                              round(path->offsets[0].value), round(path->offsets[0].high),
                              "drift_ppm", path->fit.drift.low * 1e6, path->fit.drift.value * 1e6,
                              path->fit.drift.high * 1e6, "round_trip_ns",
                              round(path->fit.round_trip_ns)));
}

static int one_way_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct transits *transits = state;
    g_autofree struct sender_path *paths = g_new0(struct sender_path, SCENARIO_SENDERS_MAX);

    transits_settle(transits, trial, result);
    add_probes(transits, trial, paths);
    for (uint16_t sender = 0; sender < SCENARIO_SENDERS_MAX; sender++)
        if (paths[sender].used)
            report_path(transits, trial, &paths[sender], sender, result);
    return 0;
}

const struct measure measure_one_way = TRANSITS_MEASURE_AS_TIMED("one_way", one_way_end);
