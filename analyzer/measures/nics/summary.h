/* result.json's "nics": a row for each port and NIC, which sums up the snapshots of all trials. */
#pragma once

#include "analyzer/core/result.h"
#include "analyzer/measures/nics/agreement.h"
#include "analyzer/trust/snapshots.h"

/* At a trial's end, once its figures are known. `wire` is NULL for a port. */
void summary_add(struct result *result, const struct snapshot_cursor *at, const struct wire *wire);

/* Warns of all that the rows flag. */
void summary_warn(struct result *result);
