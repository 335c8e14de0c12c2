/* Analyzes an application's trace. */
#pragma once

#include "analyzer/analysis/location.h"

/* Opens `result` and fills it, and the request's draft if it has one. `paths` ends with NULL. */
int analyze_application(const char *const *paths, const struct analysis_request *request,
                        struct result *result, struct error *err);
