/* Findings and figures of the keys in common/config/parameters.h. */
#pragma once

#include "analyzer/core/result.h"

/* That a device failed a check, in the table's words. A caller may make the summary more exact. */
static inline struct finding check_finding(enum parameter_id id, const char *device,
                                           const char *evidence)
{
    const struct parameter *row = &parameters[id];

    return (struct finding){ .role = row->role,
                             .device = device,
                             .key = row->key.name,
                             .summary = row->wording,
                             .evidence = evidence,
                             .remedy = row->remedy };
}

/* Writes a figure and returns true if its interval is at most `widest` wide; otherwise a bound. */
static inline bool result_figure_or_bound(struct result *result, struct topic topic,
                                          struct estimate estimate, double widest,
                                          const char *advice)
{
    if (*topic.unit)
        estimate =
            (struct estimate){ round(estimate.value), floor(estimate.low), ceil(estimate.high) };
    if (estimate.high - estimate.low <= widest) {
        result_figure(result, topic, estimate);
        return true;
    }
    result_bound(result, topic, fmax(estimate.low, 0), estimate.high,
                 textf("it shows only roughly; %s", advice));
    return false;
}
