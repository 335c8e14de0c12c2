/* One sweep of the switch's queue: how long it may be, and what is learnt from it. */
#include "primary/orchestrator/search/cp.h"

#define TRIAL_PACKETS_MAX 2e6
#define SHALLOWER 0.75

double cp_affordable_in(const struct search *search, const struct cp_known *known, double most_ns)
{
    double time_ns = fmin(most_ns, search->longest_ns);

    return fmin(TRIAL_PACKETS_MAX, 0.7 * time_ns / cp_load_ns(&known->egress, 1));
}

/* Between pauses the egress may have stood idle. */
void cp_learn(struct cp_known *known, const struct search_result *result)
{
    const struct observed_queue *queue = &result->observed.queue;
    double error = queue->drain_error_bps / queue->drain_bps;

    known->queue = *queue;
    known->egress.sprayed |= queue->sprayed;
    known->egress.noise_ns = fmax(known->egress.noise_ns, queue->noise_ns);
    known->egress.skew_ns = fmax(known->egress.skew_ns, queue->skew_ns);
    if (queue->frame_bytes > 0)
        known->egress.frame_bytes = queue->frame_bytes;
    if (error <= known->drain_error && !cp_was_paused(result)) {
        known->egress.drain_bps = queue->drain_bps;
        known->drain_error = error;
    }
}

const struct search_result *cp_sweep_once(struct search *search, struct cp_known *known,
                                          struct cp_sweep sweep, const char *measure,
                                          const char *purpose)
{
    cp_open(search, CP_SWEEP_SCENARIO, measure, cp_script_sweep(&known->egress, sweep));

    const struct search_result *result =
        search_run(search, "cp: %s, to a depth of %.0f KB", purpose, sweep.to_bytes / 1000);

    cp_learn(known, result);
    return result;
}

const struct search_result *cp_run_sweep(struct search *search, struct cp_known *known,
                                         struct cp_sweep sweep, const char *measure,
                                         const char *purpose)
{
    const struct search_result *result = cp_sweep_once(search, known, sweep, measure, purpose);

    if (!cp_was_paused(result))
        return result;
    known->egress.ingress_bytes *= SHALLOWER;
    known->top_bytes *= SHALLOWER;
    sweep.to_bytes = fmin(sweep.to_bytes, known->top_bytes);
    sweep.from_bytes = fmin(sweep.from_bytes, SHALLOWER * sweep.to_bytes);
    return cp_sweep_once(search, known, sweep, measure, purpose);
}
