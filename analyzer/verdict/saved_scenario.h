/* A finding as a scenario, which fails while the fault is there and passes once it is mended. */
#pragma once

#include "analyzer/core/result.h"

/* `smallest` is the smallest trial that showed the finding. */
const char *saved_scenario(const struct result *result, const struct finding *finding,
                           const struct trial_result *smallest);
