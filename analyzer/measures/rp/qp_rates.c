/* The rate of each QP of a sender NIC over time, and what its mean under each stimulus shows. */
#include "analyzer/measures/rp/cnp_response.h"

#define CHART_BINS 1000U
#define CHART_QPS_MAX 16U
#define TABLE_ROWS_MAX 256U

static void draw(const struct timelines *timelines, struct result *result)
{
    json_t *chart = timeline_chart(result, "Rate of each QP", "Data packets, with their framing.");
    unsigned drawn = 0;

    TIMELINES_FOREACH (timeline, timelines)
        if (timeline->departures.count && drawn++ < CHART_QPS_MAX)
            timeline_draw(timeline, chart, timeline_first_ns(timeline),
                          timeline_stop_ns(timeline, timelines), 0, CHART_BINS);
}

static double cnp_interval_ns(const struct timeline *timeline)
{
    if (timeline->cnps.count < 2)
        return NAN;
    return (timeline_last_cnp_ns(timeline) - timeline_cnp_ns(timeline, 0)) /
           (double)(timeline->cnps.count - 1);
}

static double late_rate_bps(const struct timeline *timeline, const struct timelines *timelines)
{
    double stop_ns = timeline_stop_ns(timeline, timelines);

    return timeline_rate_bps(timeline, (timeline_first_ns(timeline) + stop_ns) / 2, stop_ns);
}

static void tabulate(const struct timelines *timelines, struct result *result)
{
    json_t *rows =
        result_table(result, "Rate of each QP",
                     json_pack("[[ss][ss][ss][ss][ss]]", "flows", "", "QP", "", "CNPs", "",
                               "CNP interval", "ns", "rate in its later half", "bit/s"));

    TIMELINES_FOREACH (timeline, timelines)
        if (timeline->departures.count && json_array_size(rows) < TABLE_ROWS_MAX)
            json_array_append_new(
                rows, json_pack("[o i I o o]", text_json("%s", timeline->group->conf.name),
                                (int)(timeline->flow - timeline->group->first_flow),
                                (json_int_t)timeline->cnps.count,
                                number_json(round(cnp_interval_ns(timeline))),
                                number_json(round(late_rate_bps(timeline, timelines)))));
}

/* The QP with the next longer interval between its CNPs. */
static const struct timeline *next_interval(const struct timelines *timelines, double above_ns)
{
    const struct timeline *next = NULL;

    TIMELINES_FOREACH (timeline, timelines)
        if (timeline->departures.count && cnp_interval_ns(timeline) > above_ns &&
            (!next || cnp_interval_ns(timeline) < cnp_interval_ns(next)))
            next = timeline;
    return next;
}

static void report_intervals(const struct timelines *timelines, struct result *result)
{
    const struct timeline *shortest = next_interval(timelines, 0), *longest = shortest;
    json_t *points;

    if (!shortest || !next_interval(timelines, cnp_interval_ns(shortest)))
        return;
    points = chart_curve(chart_add(result, "Throughput against the CNP interval",
                                   "Each point is the later half of one QP's time.",
                                   (struct axis){ "CNP interval", "ns", true },
                                   (struct axis){ "rate", "bit/s", false }),
                         "rate", CHART_POINTS);
    for (const struct timeline *next = shortest; next;
         next = next_interval(timelines, cnp_interval_ns(next))) {
        chart_point(points, round(cnp_interval_ns(next)), round(late_rate_bps(next, timelines)));
        longest = next;
    }
    result_headline(result, textf("the sender NIC keeps %s with a CNP every %s, and %s with one "
                                  "every %s",
                                  quantity(late_rate_bps(shortest, timelines), "bit/s"),
                                  quantity(cnp_interval_ns(shortest), "ns"),
                                  quantity(late_rate_bps(longest, timelines), "bit/s"),
                                  quantity(cnp_interval_ns(longest), "ns")));
}

static int qp_rates_end(void *state, const struct source_trial *trial, struct result *result)
{
    (void)trial;
    timelines_warn_if_cut(state, result);
    draw(state, result);
    tabulate(state, result);
    if (!sender_ignores_cnps(state, result))
        report_intervals(state, result);
    return 0;
}

const struct measure measure_qp_rates =
    TIMELINES_MEASURE("qp_rates", INVARIANTS_MEAN_RATE, qp_rates_end);
