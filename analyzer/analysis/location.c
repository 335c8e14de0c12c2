#include "analyzer/analysis/location.h"

#include <errno.h>

#include "analyzer/analysis/analysis.h"

static int open_source(const struct location *location, const struct analysis_request *request,
                       struct source **source, struct error *err)
{
    if (location->is_trace)
        return trace_source_open(location->file, request->first_trial,
                                 request->some_trials ? request->last_trial : UINT32_MAX, source,
                                 err);
    if (request->some_trials)
        return error_set(err, -EINVAL, "a capture has no trials; leave out --trials");
    return capture_source_open(
        request->captures ? request->captures : (const char *[]){ location->file },
        request->captures ? request->capture_count : 1, request->link_rate_bps, source, err);
}

int analyze_location(const struct location *location, struct analysis_request request,
                     struct result *result, struct error *err)
{
    struct source *source;
    int rc = open_source(location, &request, &source, err);

    if (rc)
        return rc;
    do {
        result_open(result);
        result->folder = location->folder;
        result->partial = source->partial;
        result->undrawn = request.undrawn;
        if (request.draft) {
            draft_close(*request.draft);
            *request.draft = draft_open(request.draft_limits);
        }
        rc = analysis_run(source, request.draft ? *request.draft : NULL, result, err);
    } while (rc == -EAGAIN && !location->is_trace && !(rc = capture_source_again(&source, err)));
    source->ops->close(source);
    return rc;
}
