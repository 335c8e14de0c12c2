/* What the gates' measures share. Each role has a path of its own, and so keys of its own. */
#pragma once

#include "analyzer/core/judged.h"
#include "analyzer/core/measure.h"

/* Its key is "gate.np.mtu" for the name "mtu". */
static inline struct topic gate_topic(const struct source_trial *trial, const char *name,
                                      const char *unit, const char *help)
{
    return (struct topic){ textf("gate.%s.%s", role_name((enum role)trial->plan->role), name), unit,
                           help, NULL };
}
