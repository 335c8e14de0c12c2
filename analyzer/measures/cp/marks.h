/* Marks against queue depth, taken both at enqueue and at dequeue. */
#pragma once

#include "analyzer/core/parameter_output.h"
#include "analyzer/measures/cp/curve.h"
#include "analyzer/measures/cp/egress.h"

/* Of the peak: a loss in a shallower queue is not for want of room. */
#define MARKS_FULL_SHARE 0.9

struct marks {
    struct egress egress;
    bool overflowed;
    double onset_bytes; /* the depth at which losses first came thick; NAN if they never did */
    bool point_known;   /* one of the two depths explains the marks far better */
    bool at_dequeue;    /* the better of the two */
    struct curve curve; /* by that depth; its intervals include the error of the depths */
    const struct curve_bin *bins;
    size_t bin_count;
    struct curve_samples samples[2];
};

/* Traces the egress, fits the curve and writes the observed "queue". The caller frees it. */
struct marks *marks_fit(struct transits *transits, struct result *result);
