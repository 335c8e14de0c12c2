#include "analyzer/measures/host/layer.h"

#include <math.h>

#include "analyzer/base/text.h"
#include "common/util/base.h"

static const struct {
    const char *key, *title;
} names[LAYER_COUNT] = {
    { "queue", "queue wait" }, { "post", "post call" }, { "completion", "post to completion" },
    { "total", "total" },      { "wire", "wire" },      { "batch", "batch size" },
};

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

const char *layer_key(enum layer_name name)
{
    return names[name].key;
}

const char *layer_title(enum layer_name name)
{
    return names[name].title;
}

json_t *layer_json(const struct layer *layer)
{
    return json_pack("{sI so so so so so so}", "count", (json_int_t)layer_count(layer), "min",
                     number_json(within_extremes(layer, 0)), "mean",
                     number_json(round(100 * layer_mean(layer)) / 100), "p50",
                     number_json(layer_median(layer)), "p99",
                     number_json(layer_percentile(layer, 0.99).value), "p99.9",
                     number_json(layer_percentile(layer, 0.999).value), "max",
                     number_json(within_extremes(layer, INFINITY)));
}
