/* What the gates' measures share. Each role has a path of its own, and so keys of its own. */
#pragma once

#include <stdio.h>

#include "analyzer/core/measure.h"
#include "common/plan/plan.h"

/* "gate.np.mtu" from "mtu". */
static inline struct phrase gate_key(const struct source_trial *trial, const char *name)
{
    struct phrase key;

    snprintf(key.text, sizeof(key.text), "gate.%s.%s", role_name(trial->plan->role), name);
    return key;
}

static inline void gate_count(struct result *result, const char *name, const char *unit,
                              const char *help, uint64_t count)
{
    result_figure(result, (struct topic){ gate_key(result->trial, name).text, unit, help, NULL },
                  estimate_around((double)count, 0));
}
