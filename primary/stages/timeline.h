/* How far the host's clock has got, and when the trial ends. Only the primary's thread uses it. */
#pragma once

#include "common/shm/stage.h"

struct trial_timeline {
    struct control *control;
    uint64_t reached_ns; /* in virtual time: the model has run up to here */
    uint64_t end_ns;     /* of the trial's linger */
};

static inline uint64_t timeline_now_ns(const struct trial_timeline *timeline)
{
    return timeline->control->virtual_time ? timeline->reached_ns
                                           : control_now_ns(timeline->control);
}

/* Ends the trial's stimulus now. Its linger follows. */
static inline void timeline_stop(struct trial_timeline *timeline)
{
    struct control *control = timeline->control;
    /* In virtual time the stages may already have sent up to the end of their window. */
    uint64_t stop_ns = control->virtual_time ? control->window.until_ns : control_now_ns(control);

    control->trial.stop_ns =
        min_u64(control->trial.stop_ns, max_u64(stop_ns, control->trial.start_ns));
    timeline->end_ns = min_u64(timeline->end_ns, control->trial.stop_ns + control->plan.linger_ns);
}
