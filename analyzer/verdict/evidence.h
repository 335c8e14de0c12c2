/* What convinces a vendor of a finding: the account of its trial, and that trial's chart. */
#pragma once

#include "analyzer/verdict/findings.h"

/* What the device does, and its reference: "waits 16 us between CNPs, where 4 us is declared". */
const char *evidence_summary(const struct measurement *m);

/* What was sent, what came back, and what a healthy device does. */
const char *evidence_text(const struct result *result, const struct departure *departure);

/* Gives each finding its chart, with the measured and the healthy value drawn in. */
void evidence_draw(struct result *result);
