/* The queue that the packets passed through, rebuilt from when each came and left. */
#pragma once

#include "analyzer/measures/cp/transits.h"

struct egress {
    bool formed; /* a queue stood for long enough to show its rate */
    struct estimate rate_bps;
    uint32_t peak_bytes;      /* in any one class */
    double depth_error_bytes; /* by which every depth may be off */
    double blur_bytes;        /* by which one depth in ten may be off */
    /* The overload: from when a queue stood until it was last near its peak. */
    int64_t from_ns, until_ns;
};

/* Settles the passages, then sets each packet's depths and takes timestamp noise off its wait. */
int egress_trace(struct passages *passages, const struct source_trial *trial, struct result *result,
                 struct egress *egress);

/* Why nothing can be said of a switch whose queue never formed. */
json_t *egress_no_queue(void);

void egress_draw(const struct passages *passages, struct result *result);
