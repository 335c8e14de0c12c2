/* Pairs CE marks with the CNPs that they drew. */
#include "analyzer/measures/np/cnp_interval.h"

/* From a mark to the first CNP of its channel, searching from `cnp` up to `until_ns`. */
static double latency_ns(const struct cnp_log *events, const struct cnp_event *mark, size_t cnp,
                         double until_ns)
{
    for (; cnp < events->cnp_count && (double)events->cnps[cnp].time_ns <= until_ns; cnp++)
        if (events->cnps[cnp].channel == mark->channel)
            return (double)(events->cnps[cnp].time_ns - mark->time_ns);
    return NAN;
}

double cnp_first_latency_ns(const struct cnp_log *events)
{
    const struct cnp_event *mark = events->marks;
    /* A trial starts from silence; a capture vouches only for the time since its own start. */
    bool fresh = events->trial->evidence & EVIDENCE_STIMULUS;

    if (!events->mark_count || !events->cnp_count || events->cnps->time_ns < mark->time_ns)
        return NAN;
    return latency_ns(events, mark, 0, fresh ? INFINITY : 1.5 * (double)mark->time_ns);
}

struct running cnp_latencies(const struct cnp_log *events, double interval_ns)
{
    double first_ns = cnp_first_latency_ns(events);
    double quiet_ns = fmax(2 * first_ns, interval_ns);
    struct running latencies = { 0 };
    size_t cnp = 0;

    if (isnan(first_ns))
        return latencies;
    running_add(&latencies, first_ns);
    for (size_t i = 1; i < events->mark_count; i++) {
        const struct cnp_event *mark = &events->marks[i];
        double silence_ns = (double)(mark->time_ns - mark[-1].time_ns), taken_ns;

        if (silence_ns <= quiet_ns)
            continue;
        while (cnp < events->cnp_count && events->cnps[cnp].time_ns < mark->time_ns)
            cnp++;
        taken_ns = latency_ns(events, mark, cnp, (double)mark->time_ns + silence_ns / 2);
        if (!isnan(taken_ns))
            running_add(&latencies, taken_ns);
    }
    return latencies;
}
