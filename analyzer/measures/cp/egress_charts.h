/* Charts of packets that egress_trace() has timed. Each returns its chart. */
#pragma once

#include "analyzer/measures/cp/transits.h"

json_t *egress_draw_delays(const struct transits *transits, struct result *result);
json_t *egress_draw_rates(const struct transits *transits, struct result *result);
json_t *egress_draw_losses(const struct transits *transits, uint16_t sender, struct result *result);
