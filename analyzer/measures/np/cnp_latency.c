/* Pairs CE marks with the CNPs that they drew. */
#include <math.h>

#include "analyzer/measures/np/cnp_interval.h"

/* From a mark to the first CNP of its channel, searching from `cnp` up to `until_ns`. */
static double latency_ns(const struct exchange *exchange, const struct event *mark, size_t cnp,
                         double until_ns)
{
    for (; cnp < exchange->cnp_count && (double)exchange->cnps[cnp].time_ns <= until_ns; cnp++)
        if (exchange->cnps[cnp].channel == mark->channel)
            return (double)(exchange->cnps[cnp].time_ns - mark->time_ns);
    return NAN;
}

double exchange_first_latency_ns(const struct exchange *exchange)
{
    const struct event *mark = exchange->marks;
    /* A trial starts from silence; a capture vouches only for the time since its own start. */
    bool fresh = exchange->trial->evidence & EVIDENCE_STIMULUS;

    if (!exchange->mark_count || !exchange->cnp_count || exchange->cnps->time_ns < mark->time_ns)
        return NAN;
    return latency_ns(exchange, mark, 0, fresh ? INFINITY : 1.5 * (double)mark->time_ns);
}

struct running exchange_latencies(const struct exchange *exchange, double interval_ns)
{
    double first_ns = exchange_first_latency_ns(exchange);
    double quiet_ns = fmax(2 * first_ns, interval_ns);
    struct running latencies = { 0 };
    size_t cnp = 0;

    if (isnan(first_ns))
        return latencies;
    running_add(&latencies, first_ns);
    for (size_t i = 1; i < exchange->mark_count; i++) {
        const struct event *mark = &exchange->marks[i];
        double silence_ns = (double)(mark->time_ns - mark[-1].time_ns), taken_ns;

        if (silence_ns <= quiet_ns)
            continue;
        while (cnp < exchange->cnp_count && exchange->cnps[cnp].time_ns < mark->time_ns)
            cnp++;
        taken_ns = latency_ns(exchange, mark, cnp, (double)mark->time_ns + silence_ns / 2);
        if (!isnan(taken_ns))
            running_add(&latencies, taken_ns);
    }
    return latencies;
}
