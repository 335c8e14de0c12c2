/* The parts of the receiver's search. */
#pragma once

#include "primary/orchestrator/search/search.h"

/* Measures np.drain_rate if that is wanted or unknown, and notes it in the search's path. */
void np_find_drain(struct search *search);

/* Measures np.reorder_window, np.nak_latency and np.cnp_on_nak. `cnp_gap_ns` may be 0. */
void np_find_gaps(struct search *search, double cnp_gap_ns);

/* The most that may be offered in such packets, so that the receiver neither pauses nor drops. */
static inline double np_rate_bps(const struct search *search, uint32_t payload_bytes, uint32_t qps)
{
    return floor(fmin(search_rate_bps(search, payload_bytes, qps), 0.8 * search->path->drain_bps));
}
