/* One-way delay from each sender, with the two clocks' offset and drift taken from the wire. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analyzer/measures/cp/transits.h"
#include "common/plan/plan.h"
#include "common/util/two_way.h"

struct path {
    bool used;
    uint8_t near_host, far_host;
    struct two_way probes;
    struct two_way_fit fit;
    struct two_way_range offsets[2]; /* at the start and at the stop */
    struct histogram delays;
};

static bool goes_back(const struct source_trial *trial, uint16_t flow)
{
    return trial->plan->groups[trial->plan->flows[flow].group].conf.reverse;
}

static struct path *path_of(struct path *paths, const struct source_trial *trial, uint16_t flow)
{
    return &paths[trial->flows[flow].sender % SCENARIO_SENDERS_MAX];
}

/* A timestamp may be wrong by its resolution, which must not pass for a tighter limit. */
static void add_probes(const struct passages *passages, const struct source_trial *trial,
                       struct path *paths)
{
    for (size_t i = 0; i < passages->arrivals.count; i++) {
        struct passage packet = passages_arrived(passages, i);
        const struct plan_end *ends = trial->plan->flows[packet.flow].end;
        struct path *path = path_of(paths, trial, packet.flow);
        double arrived_ns =
            (double)passages_arrival(passages, i).time_ns + (double)trial->resolution_ns;

        path->probes.span_ns = (double)trial->plan->duration_ns;
        if (goes_back(trial, packet.flow)) {
            two_way_add_back(&path->probes, (double)packet.sent_ns, arrived_ns);
            continue;
        }
        two_way_add_out(&path->probes, (double)packet.sent_ns, arrived_ns);
        path->used = true;
        path->near_host = ends[SIDE_REQUESTER].host;
        path->far_host = ends[SIDE_RESPONDER].host;
    }
}

static bool has_one_clock(const struct path *path)
{
    return path->near_host == path->far_host;
}

/* The reason why its delays cannot be told, or NULL. */
static const char *fit_path(struct path *path)
{
    bool both_ways = two_way_fit(&path->probes, &path->fit);

    if (has_one_clock(path))
        return NULL;
    if (!both_ways)
        return "nothing came back, so the hosts' clocks cannot be compared; add a flow with "
               "reverse = true, as cp/one-way-delay has";
    if (path->fit.round_trip_ns < 0)
        return "one of the hosts' clocks changed its pace, or its timestamps are wrong; shorten "
               "the trial";
    path->offsets[0] = two_way_offset(&path->probes, &path->fit, 0);
    path->offsets[1] = two_way_offset(&path->probes, &path->fit, path->probes.span_ns);
    return NULL;
}

static void count_delays(const struct passages *passages, const struct source_trial *trial,
                         struct path *path, uint16_t sender)
{
    double offset_ns = path->offsets[0].value;
    double drift = (path->offsets[1].value - offset_ns) / path->probes.span_ns;

    for (size_t i = 0; i < passages->arrivals.count; i++) {
        struct passage packet = passages_arrived(passages, i);
        double delay_ns = (double)(passages_arrival(passages, i).time_ns - packet.sent_ns) -
                          offset_ns - drift * (double)packet.sent_ns;

        if (trial->flows[packet.flow].sender == sender && !goes_back(trial, packet.flow))
            histogram_add(&path->delays, (uint64_t)llround(fmax(delay_ns, 0)));
    }
}

static struct estimate delay_at(const struct path *path, double share)
{
    const struct two_way_range *ends = path->offsets;
    struct estimate delay = histogram_percentile(&path->delays, share);

    delay.low =
        fmax(0, delay.low - fmax(ends[0].high - ends[0].value, ends[1].high - ends[1].value));
    delay.high += fmax(ends[0].value - ends[0].low, ends[1].value - ends[1].low);
    return delay;
}

static struct topic topic_of(char key[64], uint16_t sender, const char *name, const char *unit,
                             const char *help)
{
    snprintf(key, 64, "one_way.sender_%u.%s", sender, name);
    return (struct topic){ key, unit, help, NULL };
}

static void report_path(const struct passages *passages, const struct source_trial *trial,
                        struct path *path, uint16_t sender, struct result *result)
{
    char key[64];
    const char *obstacle = fit_path(path);
    struct topic median = topic_of(key, sender, "delay_p50", "ns",
                                   "median delay from the first bit out to the last bit in; the "
                                   "interval covers any inequality of the two ways");

    if (obstacle) {
        result_undetermined(result, median, textf("%s", obstacle));
        return;
    }
    count_delays(passages, trial, path, sender);
    result_figure(result, median, delay_at(path, 0.5));
    result_figure(result, topic_of(key, sender, "delay_p99", "ns", "99th percentile of that delay"),
                  delay_at(path, 0.99));
    result_headline(result, textf("packets of sender %u took %s one way at the median", sender,
                                  quantity(delay_at(path, 0.5).value, "ns")));
    if (has_one_clock(path))
        return;
    result_observed(result, topic_of(key, sender, "clock", "", "").key,
                    json_pack("{s[fff] s[fff] sf}", "offset_ns", round(path->offsets[0].low),
                              round(path->offsets[0].value), round(path->offsets[0].high),
                              "drift_ppm", path->fit.drift.low * 1e6, path->fit.drift.value * 1e6,
                              path->fit.drift.high * 1e6, "round_trip_ns",
                              round(path->fit.round_trip_ns)));
}

static int one_way_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct passages *passages = state;
    struct path *paths;
    int rc = passages_settle(passages, trial, result);

    if (rc)
        return rc;
    if (!(paths = calloc(SCENARIO_SENDERS_MAX, sizeof(*paths))))
        return -ENOMEM;
    add_probes(passages, trial, paths);
    for (uint16_t sender = 0; sender < SCENARIO_SENDERS_MAX; sender++)
        if (paths[sender].used)
            report_path(passages, trial, &paths[sender], sender, result);
    free(paths);
    return 0;
}

const struct measure measure_one_way = PASSAGES_MEASURE("one_way", one_way_end);
