#include "analyzer/measures/host/layer.h"

#include "analyzer/core/chart.h"
#include "common/util/base.h"

const struct layer_name_row layer_names[LAYER_COUNT] = {
    { "queue", "queue wait", "ns" },
    { "post", "post call", "ns" },
    { "completion", "post to completion", "ns" },
    { "total", "total", "ns" },
    { "wire", "wire", "ns" },
    { "batch", "batch size", "" },
};

const char *const layer_statistic_names[LAYER_STATISTICS] = { "count", "min",   "mean", "p50",
                                                              "p99",   "p99.9", "max" };

void layer_add(struct layer *layer, uint64_t value)
{
    layer->least = layer_count(layer) ? min_u64(layer->least, value) : value;
    layer->most = max_u64(layer->most, value);
    layer->sum += (double)value;
    histogram_add(&layer->histogram, value);
}

double layer_mean(const struct layer *layer)
{
    return layer_count(layer) ? layer->sum / (double)layer_count(layer) + layer->shift : 0;
}

/* A bucket may reach beyond the values in it. */
static double within_extremes(const struct layer *layer, double value)
{
    return round(fmin(fmax(value, (double)layer->least), (double)layer->most) + layer->shift);
}

struct estimate layer_percentile(const struct layer *layer, double share)
{
    if (!layer_count(layer))
        return (struct estimate){ 0 };

    struct estimate rough = histogram_percentile(&layer->histogram, share);

    return (struct estimate){ within_extremes(layer, rough.value),
                              within_extremes(layer, rough.low),
                              within_extremes(layer, rough.high) };
}

double layer_median(const struct layer *layer)
{
    return layer_percentile(layer, 0.5).value;
}

uint64_t layer_count_above(const struct layer *layer, double value)
{
    uint64_t count = 0;

    for (size_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        if (histogram_edge(bucket) + layer->shift > value)
            count += layer->histogram.buckets[bucket];
    return count;
}

struct layer_statistics {
    double values[LAYER_STATISTICS];
};

static struct layer_statistics layer_statistics(const struct layer *layer)
{
    return (struct layer_statistics){ { (double)layer_count(layer), within_extremes(layer, 0),
                                        round(100 * layer_mean(layer)) / 100, layer_median(layer),
                                        layer_percentile(layer, 0.99).value,
                                        layer_percentile(layer, 0.999).value,
                                        within_extremes(layer, INFINITY) } };
}

json_t *layer_json(const struct layer *layer)
{
    struct layer_statistics statistics = layer_statistics(layer);
    json_t *json = json_object();

    for (size_t i = 0; i < LAYER_STATISTICS; i++)
        json_object_set_new(json, layer_statistic_names[i], number_json(statistics.values[i]));
    return json;
}

json_t *layer_table(struct result *result, const char *title, json_t *columns, const char *unit)
{
    for (size_t i = 0; i < LAYER_STATISTICS; i++)
        json_array_append_new(columns, json_pack("[ss]", layer_statistic_names[i], i ? unit : ""));
    return result_table(result, title, columns);
}

void layer_add_row(json_t *rows, json_t *cells, const struct layer *layer)
{
    struct layer_statistics statistics = layer_statistics(layer);

    for (size_t i = 0; i < LAYER_STATISTICS; i++)
        json_array_append_new(cells, number_json(statistics.values[i]));
    json_array_append_new(rows, cells);
}

/* A histogram would hide the tail, which matters most. */
void layer_draw(json_t *chart, const char *name, const struct layer *layer)
{
    json_t *points = layer->most ? chart_curve(chart, name, CHART_LINE) : NULL;
    uint64_t rest = layer_count(layer);

    for (size_t bucket = 0; points && rest; rest -= layer->histogram.buckets[bucket++])
        if (bucket && (layer->histogram.buckets[bucket] || layer->histogram.buckets[bucket - 1]))
            chart_point(points, histogram_edge(bucket), (double)rest / (double)layer_count(layer));
}
