/* The statistics of one layer of a request's time, or of the batch size. */
#pragma once

#include <jansson.h>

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

const char *layer_key(enum layer_name name);
const char *layer_title(enum layer_name name);

/* count, min, mean, p50, p99, p99.9 and max. */
json_t *layer_json(const struct layer *layer);
