/* A loaded configuration as a flat list of settings. */
#pragma once

#include <jansson.h>

#include "common/config/config.h"

/* {"flows.0.qps": "4", ...}, of the scenario or of the testbed without `model.` and `lab.`. */
json_t *config_flatten(const struct config *config, enum config_part part);
