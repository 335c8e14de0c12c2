/* The figures, finding and charts of the measure `cnp`. */
#pragma once

#include "analyzer/measures/np/cnp_interval.h"

/* Of one trial. */
struct cnp_seen {
    uint64_t marks, acknowledged_marks, cnps;
    uint64_t first_cnp_ns, last_cnp_ns;
    size_t marks_kept, cnps_kept;
    size_t acknowledged_channel;
    bool full; /* no more marks or CNPs are kept */
    struct series cnp_times;
    struct histogram gaps; /* between the CNPs of one QP */
};

void cnp_report_trial(struct cnp_seen *seen, const struct cnp_log *events, struct result *result);

/* Of a trial, or of the whole run. */
void cnp_report_count(struct result *result, uint64_t cnps);
