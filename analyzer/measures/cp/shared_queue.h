/* Which QPs wait in the same queue as the busiest one. */
#pragma once

#include "analyzer/measures/cp/egress.h"

enum company {
    COMPANY_UNKNOWN, /* too few of its packets met a queue, or it is of another class */
    COMPANY_SHARED,
    COMPANY_APART,
};

struct companion {
    uint64_t compared;      /* its packets that were sent while the busiest QP was held up */
    double own_ns, main_ns; /* their waits, and those of the busiest QP at the same times */
    uint64_t sent, lost, marked, overtaken;
    enum company company;
};

/* One for each flow, for the caller to free; NULL if memory is short. */
struct companion *company_find(const struct passages *passages, const struct egress *egress,
                               uint32_t *busiest);
