#include "analyzer/measures/connections/rate_chart.h"

#define CURVES_MAX 8U
#define PAUSE_STRIPS_MAX 2U
#define FRAMES_PER_BIN 50U
#define BINS_MIN 16U

void rate_chart_see_hold(struct rate_chart *chart, const struct paused_class *class,
                         uint64_t until_ns)
{
    if (!class->holder || class->holder > HOLDERS_WITH_SERIES)
        return;
    for (size_t rate = 0; rate < ETHERNET_RATES; rate++) {
        uint64_t end_ns = min_u64((uint64_t) class->at[rate].current.until_ns, until_ns);

        if (end_ns > class->latest_ns)
            series_spread(&chart->paused_ns[class->holder - 1][rate], class->latest_ns, end_ns - 1,
                          end_ns - class->latest_ns);
    }
}

/* A point where the value changes, and one at the end. */
static void draw_strip(json_t *drawn, const char *name, enum chart_style style,
                       struct series *series, uint64_t end_ns)
{
    if (!series->total)
        return;
    json_t *points = chart_curve(drawn, name, style);

    series_fit(series, end_ns, 0);
    for (size_t bin = 0; bin <= end_ns >> series->shift; bin++)
        if (!bin || series->bins[bin] != series->bins[bin - 1])
            chart_point(points, (double)(bin << series->shift),
                        style == CHART_PAUSES
                            ? round(ldexp(100 * (double)series->bins[bin], -(int)series->shift)) /
                                  100
                            : (double)series->bins[bin]);
    chart_point(points, (double)end_ns, 0);
}

/* Of the classes that were held longest. */
static void draw_pauses(json_t *drawn, struct rate_chart *chart, const struct pauses *pauses,
                        const struct source_trial *trial)
{
    size_t rate = pauses_likely_rate(pauses),
           count = MIN(pauses->holder_count, HOLDERS_WITH_SERIES);

    for (size_t i = 0; i < count; i++)
        rate_chart_see_hold(chart, pauses->holders[i], trial->stop_ns);
    for (size_t i = 0; i < count; i++) {
        const struct paused_class *class = pauses->holders[i];
        char mac[ROCE_MAC_TEXT_MAX];
        size_t ahead = 0;

        for (size_t other = 0; other < count; other++)
            ahead +=
                chart->paused_ns[other][rate].total + (other < i) > chart->paused_ns[i][rate].total;
        if (ahead < PAUSE_STRIPS_MAX)
            draw_strip(drawn,
                       textf("%s paused by %s",
                             class->global ? "all" : textf("priority %u", class->priority),
                             roce_mac_format(&trial->notes->pausers[class->pauser], mac)),
                       CHART_PAUSES, &chart->paused_ns[i][rate], trial->stop_ns);
    }
}

static bool has_curve(const struct connection *c)
{
    return c->index < FLOWS_WITH_SERIES && connection_data_packets(c) >= 2;
}

void rate_chart_draw(struct rate_chart *chart, const struct pauses *pauses,
                     const struct connection *list, struct result *result)
{
    const struct connection *first = FIND(c, list, has_curve(c));
    uint64_t end_ns = result->trial->stop_ns;
    unsigned curves = 0;

    if (!first || !end_ns)
        return;
    uint64_t bins = max_u64(connection_data_packets(first) / FRAMES_PER_BIN, BINS_MIN);
    json_t *drawn = chart_add(
        result, "Rate of each connection",
        "The first eight in the table of connections, resends included. Strips above the curves "
        "show any pauses, losses and marks, of all connections together.",
        (struct axis){ "time", "ns", false }, (struct axis){ "rate", "bit/s", false });

    json_object_set_new(drawn, "leads", json_true());
    for (const struct connection *c = first; c && curves < CURVES_MAX; c = c->next) {
        if (!has_curve(c))
            continue;
        curves++;
        series_fit(&chart->bytes[c->index], end_ns,
                   max_u64(end_ns / bins, result->trial->resolution_ns));
        chart_rate(drawn, connection_name(c), &chart->bytes[c->index], end_ns, 8);
    }
    draw_pauses(drawn, chart, pauses, result->trial);
    draw_strip(drawn, FIND(c, list, c->counts.overtaken) ? "losses and reorderings" : "losses",
               CHART_LOSSES, &chart->losses, end_ns);
    /* Before the switch that marks, only the CNPs show it. */
    draw_strip(drawn, chart->marks.total ? "CE marks" : "CNPs", CHART_MARKS,
               chart->marks.total ? &chart->marks : &chart->cnps, end_ns);
}
