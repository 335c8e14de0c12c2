#include "analyzer/analysis/location.h"

#include <errno.h>

#include "analyzer/analysis/analysis.h"

int analyze_location(const struct location *location, struct analysis_request request,
                     struct result *result, struct error *err)
{
    uint32_t last_trial = request.some_trials ? request.last_trial : UINT32_MAX;
    struct source *source;

    if (!location->is_trace && request.some_trials)
        return error_set(err, -EINVAL, "a capture has no trials; leave out --trials");
    int rc = location->is_trace
                 ? trace_source_open(location->file, request.first_trial, last_trial, &source, err)
                 : capture_source_open(location->file, request.link_rate_bps, &source, err);

    if (rc)
        return rc;
    result_open(result);
    result->folder = location->folder;
    result->partial = request.some_trials;
    rc = analysis_run(source, result, err);
    source->ops->close(source);
    return rc;
}
