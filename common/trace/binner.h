/* Summary mode: folds a producer's data packets into bins, and passes all else on. Pure. */
#pragma once

#include "common/trace/bin.h"

struct binner_conf {
    uint32_t flow_count;
    uint64_t bin_ns;
    uint64_t late_limit_ns;
    /* Receives what is to be kept, in order of time. */
    void (*put)(void *context, const struct record *records, uint32_t count);
    void *context;
};

struct binner;

/* A binner allocates nothing once it is open. */
struct binner *binner_open(const struct binner_conf *conf);
void binner_close(struct binner *binner);

/* Bins count from `start_ns`. `stop_ns` is the end of the stimulus, as far as it is known. */
void binner_take(struct binner *binner, const struct record *records, uint32_t count,
                 uint64_t start_ns, uint64_t stop_ns);

/* Puts the bins that are open. */
void binner_flush(struct binner *binner);
