/*
 * A running pipeline as a source. Each analysis of it gets one slice, as a trial of its own whose
 * times count from the slice's start.
 */
#pragma once

#include "analyzer/source/source.h"
#include "common/util/runtime.h"

/* What the latest slice covered. */
struct slice {
    const struct source_trial *trial; /* NULL: none had started */
    uint64_t from_ns, until_ns;       /* on the trial's clock */
    uint64_t records, dropped_records;
    bool last; /* the pipeline has ended */
};

struct live_conf {
    uint64_t interval_ns;
    /* Called every few milliseconds; false ends the slice. */
    bool (*keep_going)(void *context);
    void *context;
};

int live_source_open(const struct runtime *runtime, const struct live_conf *conf,
                     struct source **source, struct error *err);

const struct slice *live_source_slice(const struct source *source);
