/* The statistics of one layer of a request's time, or of the batch size. */
#pragma once

#include "analyzer/core/result.h"
#include "analyzer/stats/histogram.h"

enum layer_name {
    LAYER_QUEUE,      /* from when the request was due until its post call began */
    LAYER_POST,       /* that call */
    LAYER_COMPLETION, /* from its return until the completion was polled */
    LAYER_TOTAL,      /* the sum of those three */
    LAYER_WIRE,       /* the part of the completion that the path and the emulator took */
    LAYER_BATCH,      /* requests in a post call */
    LAYER_COUNT
};

/* All zero is empty. */
struct layer {
    uint64_t least, most;
    double sum;
    double shift; /* added to every value when it is read */
    struct histogram histogram;
};

void layer_add(struct layer *layer, uint64_t value);

static inline uint64_t layer_count(const struct layer *layer)
{
    return layer->histogram.count;
}

/* These four are 0 when it is empty. */
double layer_mean(const struct layer *layer);
struct estimate layer_percentile(const struct layer *layer, double share);
double layer_median(const struct layer *layer);
uint64_t layer_count_above(const struct layer *layer, double value);

static inline const char *layer_median_text(const struct layer *layer)
{
    return quantity(layer_median(layer), "ns");
}

extern const struct layer_name_row {
    const char *key, *title, *unit;
} layer_names[LAYER_COUNT];

#define LAYER_STATISTICS 7U
extern const char *const layer_statistic_names[LAYER_STATISTICS];

json_t *layer_json(const struct layer *layer);

/* A table of those statistics, after some `columns` or `cells` of the caller's, which are taken. */
json_t *layer_table(struct result *result, const char *title, json_t *columns, const char *unit);
void layer_add_row(json_t *rows, json_t *cells, const struct layer *layer);

/* Adds a curve of the share that took at least so long. */
void layer_draw(json_t *chart, const char *name, const struct layer *layer);
