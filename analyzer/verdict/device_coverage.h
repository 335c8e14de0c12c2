/* The state in which a fingerprint or a diagnosis leaves each parameter, device by device. */
#pragma once

#include "analyzer/core/result.h"

/* Fills "coverage", once the findings are settled. A role that went untested leaves no verdict. */
void states_cover(struct result *result);
