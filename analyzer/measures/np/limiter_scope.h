/* Who shares a CNP limiter, from whatever marks a capture happens to hold. */
#pragma once

#include "analyzer/core/result.h"
#include "analyzer/measures/np/cnp_interval.h"

/* Writes np.limiter_scope. Returns 0 or -ENOMEM. */
int scope_report(const struct exchange *exchange, const struct limiter_reading *reading,
                 const char *device, struct result *result);
