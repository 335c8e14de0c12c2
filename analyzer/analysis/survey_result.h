/* The result of a scan or a triage, from the survey in its folder. */
#pragma once

#include "analyzer/core/result.h"

bool survey_lies_in(const char *folder);

/* Opens `result` and concludes it. */
int survey_result(const char *folder, struct result *result, struct error *err);
