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

/* Settles the transits, then sets each packet's depths and takes timestamp noise off its wait. */
struct egress egress_trace(struct transits *transits, struct result *result);

/* Why nothing can be said of a switch whose queue never formed. */
#define EGRESS_NO_QUEUE                                                                            \
    "no queue formed; offer more than the egress carries, for longer or from more senders"

void egress_draw(const struct transits *transits, struct result *result);

/* Whether a QP waits in the same queue as the busiest one. */
enum queue_sharing {
    QUEUE_UNKNOWN, /* too few of its packets met a queue, or it is of another class */
    QUEUE_SHARED,
    QUEUE_APART,
};

struct queue_use {
    uint64_t compared;      /* its packets that were sent while the busiest QP was held up */
    double own_ns, main_ns; /* their waits, and those of the busiest QP at the same times */
    uint64_t sent, lost, marked, overtaken;
    enum queue_sharing queue;
};

/* One for each flow, for the caller to free. */
struct queue_use *shared_queue_find(const struct transits *transits, const struct egress *egress,
                                    uint32_t *busiest);
