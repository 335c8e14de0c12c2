/* Whether sustained CNPs slowed a QP down. */
#pragma once

#include "analyzer/measures/rp/timeline.h"

/* A QP's mean rate before its first CNP, and in the later half of its CNPs' time. */
struct response {
    double before_bps, during_bps;
    double from_ns, until_ns; /* that half */
    size_t cnp_count;         /* in both halves */
};

/* False unless CNPs came that would slow a sender that heeds them, and no NAK slowed it. */
bool sender_response(const struct timeline *timeline, const struct timelines *timelines,
                     struct response *response);

bool response_is_slower(const struct response *response);

/* A limiter starts at the link's rate, so its first cut shows only in a QP that sends near that. */
bool response_would_show_cut(double rate_bps, const struct source_trial *trial);
