/* For measures that add up all flows, and give the sum as one NIC's. */
#pragma once

#include "analyzer/core/measure.h"
#include "common/plan/plan.h"

/* If the load has several receivers, leaves the parameter undetermined and returns false. */
static inline bool require_one_receiver(const struct source_trial *trial, enum parameter_id id,
                                        struct result *result)
{
    const char *reason = "the load has several receivers; test one at a time, with "
                         "flows.receivers = 1 and flows.first_receiver";
    const struct plan_end *first = &trial->plan->flows[0].end[SIDE_RESPONDER];

    for (uint32_t f = 1; f < trial->flow_count; f++) {
        const struct plan_end *end = &trial->plan->flows[f].end[SIDE_RESPONDER];

        if (end->host != first->host || end->device != first->device) {
            result_undetermined(result, parameter_topic(id, NULL), reason);
            result_headline(result, reason);
            return false;
        }
    }
    return true;
}
