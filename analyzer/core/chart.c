#include "analyzer/core/chart.h"

#define CHARTS_MAX 96U
#define OVERLAYS_MAX 12U
#define HISTOGRAM_MARGIN 8U /* empty buckets on each side */

static json_t *axis_json(struct axis axis)
{
    return json_pack("{ss ss sb}", "label", axis.label, "unit", axis.unit, "log", axis.log);
}

json_t *chart_add(struct result *result, const char *title, const char *caption, struct axis x,
                  struct axis y)
{
    json_t *chart;

    /* The charts of the whole run come last, and are never crowded out. */
    if (result->trial && json_array_size(result->charts) >= CHARTS_MAX)
        return NULL;
    chart = json_pack("{ss ss so so so*}", "title", title, "caption", caption, "x", axis_json(x),
                      "y", axis_json(y), "curves", result->undrawn ? NULL : json_array());
    if (result->trial)
        json_object_set_new(chart, "trial", json_integer(result->trial->index));
    return json_array_append_new(result->charts, chart) ? NULL : chart;
}

json_t *chart_curve(json_t *chart, const char *name, enum chart_style style)
{
    static const char *const styles[] = { "line", "points", "fit",    "bars", "marked",
                                          "span", "pauses", "losses", "marks" };
    json_t *curve = json_pack("{ss ss s[]}", "name", name, "style", styles[style], "points");

    if (json_array_append_new(json_object_get(chart, "curves"), curve))
        return NULL;
    return json_object_get(curve, "points");
}

void chart_point(json_t *points, double x, double y)
{
    if (points)
        json_array_append_new(points, json_pack("[oo]", number_json(x), number_json(y)));
}

void chart_rate(json_t *chart, const char *name, const struct series *series, uint64_t end_ns,
                double scale)
{
    json_t *points = chart_curve(chart, name, CHART_LINE);
    double width_ns = (double)(UINT64_C(1) << series->shift);
    /* A last bin that is only partly over would read as a drop in rate. */
    size_t bins = min_u64(max_u64(end_ns >> series->shift, 1), SERIES_BINS);

    for (size_t i = 0; i < bins; i++)
        chart_point(points, ((double)i + 0.5) * width_ns,
                    (double)series->bins[i] * scale * 1e9 / width_ns);
}

void chart_histogram(json_t *chart, const char *name, const struct histogram *histogram)
{
    json_t *points = chart_curve(chart, name, CHART_BARS);
    size_t first = 0, end = HISTOGRAM_BUCKETS;

    while (first < end && !histogram->buckets[first])
        first++;
    while (end > first && !histogram->buckets[end - 1])
        end--;
    /* Bucket 0 has no place on a logarithmic axis. */
    first = first > HISTOGRAM_MARGIN ? first - HISTOGRAM_MARGIN : 1;
    end = min_u64(end + HISTOGRAM_MARGIN, HISTOGRAM_BUCKETS);
    for (size_t i = first; i < end; i++)
        chart_point(points, histogram_edge(i), (double)histogram->buckets[i]);
}

const char *chart_title(const json_t *chart)
{
    return chart ? textf("%s", member_text(chart, "title")) : NULL;
}

json_t *chart_find(const struct result *result, uint32_t trial, const char *title)
{
    json_t *chart;
    size_t i;

    json_array_foreach (result->charts, i, chart)
        if (title && member_is(chart, "title", title) && member_number(chart, "trial") == trial)
            return chart;
    return NULL;
}

json_t *chart_dedicate(struct result *result, json_t *chart, const char *key)
{
    if (json_object_get(chart, "finding"))
        json_array_append_new(result->charts, chart = json_copy(chart));
    json_object_update_new(chart, json_pack("{ss s[]}", "finding", key, "guides"));
    return json_object_get(chart, "guides");
}

void chart_guide(json_t *guides, const char *name, bool healthy, const char *axis, double at,
                 double slope)
{
    if (isfinite(at) && isfinite(slope))
        json_array_append_new(guides, json_pack("{ss sb ss sf sf}", "name", name, "healthy",
                                                healthy, "axis", axis, "at", at, "slope", slope));
}

void chart_keep(struct result *result, size_t kept)
{
    while (json_array_size(result->charts) > kept)
        json_array_remove(result->charts, kept);
}

static void drop_last(json_t *items, uint32_t trial)
{
    const json_t *last;

    while ((last = json_object_get(json_array_get(items, json_array_size(items) - 1), "trial")) &&
           json_integer_value(last) == trial)
        json_array_remove(items, json_array_size(items) - 1);
}

void chart_drop_trial(struct result *result)
{
    drop_last(result->charts, result->trial->index);
    drop_last(result->tables, result->trial->index);
}

static void add_curves(json_t *curves, const json_t *chart, const char *side)
{
    json_t *curve;
    size_t i;

    json_array_foreach (json_object_get(chart, "curves"), i, curve)
        if (!member_is(curve, "style", "fit"))
            json_array_append_new(curves,
                                  json_pack("{ss sO sO}", "name",
                                            textf("%s: %s", side, member_text(curve, "name")),
                                            "style", json_object_get(curve, "style"), "points",
                                            json_object_get(curve, "points")));
}

void chart_overlay(struct result *result, const struct result *a, const struct result *b)
{
    json_t *chart;
    size_t i;

    json_array_foreach (b->charts, i, chart) {
        const char *title = member_text(chart, "title");
        const json_t *other = member_find(a->charts, "title", title);

        if (!other || member_find(result->charts, "title", title) ||
            json_array_size(result->charts) == OVERLAYS_MAX)
            continue;
        json_t *overlay = json_copy(chart), *curves = json_array();

        add_curves(curves, other, "A");
        add_curves(curves, chart, "B");
        json_object_del(overlay, "trial");
        json_object_del(overlay, "leads");
        json_object_del(overlay, "finding");
        json_object_del(overlay, "guides");
        json_object_set_new(overlay, "curves", curves);
        json_array_append_new(result->charts, overlay);
    }
}
