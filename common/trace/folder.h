/* Summary mode: folds a producer's data packets into bins, and passes all else on. Pure. */
#pragma once

#include "common/trace/bin.h"

struct folder_conf {
    uint32_t flow_count;
    uint64_t bin_ns;
    uint64_t late_limit_ns;
    /* Receives what is to be kept, in order of time. */
    void (*put)(void *context, const struct record *records, uint32_t count);
    void *context;
};

struct folder;

/* NULL when out of memory. It allocates nothing afterwards. */
struct folder *folder_open(const struct folder_conf *conf);
void folder_close(struct folder *folder);

/* Bins count from `start_ns`. `stop_ns` is the end of the stimulus, as far as it is known. */
void folder_take(struct folder *folder, const struct record *records, uint32_t count,
                 uint64_t start_ns, uint64_t stop_ns);

/* Puts the bins that are open. */
void folder_flush(struct folder *folder);
