#include "analyzer/measures/cp/baseline.h"

#define DRIFT_MAX 200e-6 /* two oscillators, each at the limit that IEEE 802.3 allows */

static size_t find_kinds(const struct source_trial *trial, struct packet_kind *kinds, size_t room,
                         uint16_t *kind_of)
{
    size_t count = 0;

    for (uint32_t i = 0; i < trial->flow_count; i++) {
        uint8_t host = trial->plan->flows[i].end[SIDE_REQUESTER].host;
        uint32_t bytes = judged_payload_bytes(trial, i);
        size_t k = 0;

        while (k < count && (kinds[k].host != host || kinds[k].payload_bytes != bytes))
            k++;
        if (k == count && count < room) {
            kinds[count++] =
                (struct packet_kind){ .host = host, .payload_bytes = bytes, .offset_ns = INFINITY };
            for (size_t s = 0; s < BASELINE_STRETCHES; s++)
                kinds[k].lowest[s].y = INFINITY;
        }
        kind_of[i] = (uint16_t)min_u64(k, room - 1);
    }
    return count;
}

struct baseline baseline_open(const struct transits *transits, const struct source_trial *trial)
{
    size_t room = trial->plan->group_count * trial->testbed->host_count;
    struct baseline baseline = {
        .kinds = TRIAL_ARRAY(struct packet_kind, room),
        .kind_of = TRIAL_ARRAY(uint16_t, trial->flow_count),
        .span_ns = (double)transits_sent(transits, transits->sent.count - 1).sent_ns + 1,
    };

    baseline.kind_count = find_kinds(trial, baseline.kinds, room, baseline.kind_of);
    return baseline;
}

/*
 * The slope of the lower hull of the delays at the middle of the trial. A queue that is empty early
 * and late cannot lift that edge. A slope beyond DRIFT_MAX cannot come from the clocks.
 */
static double fit_drift(struct hull_point *points)
{
    size_t count = 0, edge;
    double drift;

    for (size_t i = 0; i < BASELINE_STRETCHES; i++)
        if (!isinf(points[i].y))
            points[count++] = points[i];
    if (count < 2)
        return 0;
    edge = hull_edge_across(points, count, (points[0].x + points[count - 1].x) / 2);
    drift = hull_slope(points[edge - 1], points[edge]);
    return fabs(drift) <= DRIFT_MAX ? drift : 0;
}

void baseline_fit_drifts(const struct baseline *baseline)
{
    for (size_t k = 0; k < baseline->kind_count; k++)
        baseline->kinds[k].drift = fit_drift(baseline->kinds[k].lowest);
}

void baseline_describe(const struct baseline *baseline, struct transits *transits)
{
    const struct packet_kind *kinds = baseline->kinds;
    const struct packet_kind *first = &kinds[baseline->kind_of[transits_arrival(transits, 0).flow]];

    for (size_t k = 0; k < baseline->kind_count; k++)
        if (kinds[k].host != first->host && isfinite(kinds[k].offset_ns))
            transits->skew_ns =
                fmax(transits->skew_ns, fabs(kinds[k].offset_ns - first->offset_ns));
    transits->unloaded_ns = first->offset_ns;
    transits->drift = first->drift;
}
