/* Whether recording disturbs a trial: it is compared with its rerun in summary mode. */
#pragma once

#include "analyzer/core/result.h"
#include "analyzer/trust/tally.h"

/* Writes result.json's "recording" if the tally's trial is such a rerun. */
void recording_report(struct result *result, const struct tally *tally);
