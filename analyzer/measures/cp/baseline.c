/* The delay of the unloaded path, which holds the offset and the drift of the two clocks. */
#include "analyzer/measures/cp/transits.h"

#include "common/util/hull.h"

#define STRETCHES 256U
#define DRIFT_MAX 200e-6 /* two oscillators, each at the limit that IEEE 802.3 allows */

/* Packets from one host's clock, of one size, which therefore share an unloaded delay. */
struct packet_kind {
    uint8_t host;
    uint32_t payload_bytes;
    /* Time and delay of the fastest packet in each stretch of the trial; infinite where none came.
     */
    struct hull_point lowest[STRETCHES];
    double drift, offset_ns;
};

static size_t find_kinds(const struct source_trial *trial, struct packet_kind *kinds, size_t room,
                         uint16_t *kind_of)
{
    size_t count = 0;

    for (size_t i = 0; i < trial->flow_count; i++) {
        const struct plan_flow *flow = &trial->plan->flows[i];
        uint8_t host = flow->end[SIDE_REQUESTER].host;
        uint32_t bytes = (uint32_t)min_u64(trial->plan->groups[flow->group].conf.message_bytes,
                                           trial->plan->mtu_bytes);
        size_t k = 0;

        while (k < count && (kinds[k].host != host || kinds[k].payload_bytes != bytes))
            k++;
        if (k == count && count < room) {
            kinds[count++] =
                (struct packet_kind){ .host = host, .payload_bytes = bytes, .offset_ns = INFINITY };
            for (size_t s = 0; s < STRETCHES; s++)
                kinds[k].lowest[s].y = INFINITY;
        }
        kind_of[i] = (uint16_t)min_u64(k, room - 1);
    }
    return count;
}

/*
 * The slope of the lower hull of the delays at the middle of the trial. A queue that is empty early
 * and late cannot lift that edge. A slope beyond DRIFT_MAX cannot come from the clocks.
 */
static double fit_drift(struct hull_point *points)
{
    size_t count = 0, edge;
    double drift;

    for (size_t i = 0; i < STRETCHES; i++)
        if (!isinf(points[i].y))
            points[count++] = points[i];
    if (count < 2)
        return 0;
    edge = hull_edge_across(points, count, (points[0].x + points[count - 1].x) / 2);
    drift = hull_slope(points[edge - 1], points[edge]);
    return fabs(drift) <= DRIFT_MAX ? drift : 0;
}

static double without_drift_ns(const struct packet_kind *kind, const struct transit *packet)
{
    return (double)packet->wait_ns - kind->drift * (double)packet->sent_ns;
}

static void subtract(struct transits *transits, struct packet_kind *kinds, size_t kind_count,
                     const uint16_t *kind_of)
{
    double span_ns = (double)transits_sent(transits, transits->sent.count - 1).sent_ns + 1;
    const struct packet_kind *first = &kinds[kind_of[transits_arrival(transits, 0).flow]];

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit packet = transits_arrived(transits, i);
        struct hull_point point = { (double)packet.sent_ns, (double)packet.wait_ns };
        size_t stretch = (size_t)fmin(fmax(point.x / span_ns, 0) * STRETCHES, STRETCHES - 1);
        struct hull_point *lowest = &kinds[kind_of[packet.flow]].lowest[stretch];

        if (point.y < lowest->y)
            *lowest = point;
    }
    for (size_t k = 0; k < kind_count; k++)
        kinds[k].drift = fit_drift(kinds[k].lowest);
    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);
        struct packet_kind *kind = &kinds[kind_of[packet.flow]];

        if (packet.fate == TRANSIT_ARRIVED)
            kind->offset_ns = fmin(kind->offset_ns, without_drift_ns(kind, &packet));
    }
    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);
        const struct packet_kind *kind = &kinds[kind_of[packet.flow]];

        if (packet.fate != TRANSIT_ARRIVED)
            continue;
        packet.wait_ns = llround(without_drift_ns(kind, &packet) - kind->offset_ns);
        transits_update(transits, i, &packet);
    }
    for (size_t k = 0; k < kind_count; k++)
        if (kinds[k].host != first->host && isfinite(kinds[k].offset_ns))
            transits->skew_ns =
                fmax(transits->skew_ns, fabs(kinds[k].offset_ns - first->offset_ns));
    transits->unloaded_ns = first->offset_ns;
    transits->drift = first->drift;
}

void baseline_remove(struct transits *transits, const struct source_trial *trial)
{
    size_t room = trial->plan->group_count * trial->testbed->host_count;
    struct packet_kind *kinds = TRIAL_ARRAY(struct packet_kind, room);
    uint16_t *kind_of = TRIAL_ARRAY(uint16_t, trial->flow_count);

    if (transits->arrivals.count)
        subtract(transits, kinds, find_kinds(trial, kinds, room, kind_of), kind_of);
}
