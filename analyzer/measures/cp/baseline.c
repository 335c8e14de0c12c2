#include "analyzer/measures/cp/baseline.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "common/plan/plan.h"

#define STRETCHES 256U
#define DRIFT_MAX 200e-6 /* two oscillators, each at the limit that IEEE 802.3 allows */

struct point {
    double time_ns, delay_ns;
};

/* Packets from one host's clock, of one size, which therefore share an unloaded delay. */
struct kind {
    uint8_t host;
    uint32_t payload_bytes;
    struct point lowest[STRETCHES]; /* in each stretch of the trial; infinite where none came */
    double drift, offset_ns;
};

static size_t find_kinds(const struct source_trial *trial, struct kind *kinds, size_t room,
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
                (struct kind){ .host = host, .payload_bytes = bytes, .offset_ns = INFINITY };
            for (size_t s = 0; s < STRETCHES; s++)
                kinds[k].lowest[s].delay_ns = INFINITY;
        }
        kind_of[i] = (uint16_t)min_u64(k, room - 1);
    }
    return count;
}

static double slope(struct point from, struct point to)
{
    return (to.delay_ns - from.delay_ns) / (to.time_ns - from.time_ns);
}

/*
 * The slope of the lower hull of the delays at the middle of the trial. A queue that is
 * empty early and late cannot lift that edge; a steeper one is no clock's doing.
 */
static double fit_drift(const struct kind *kind)
{
    struct point hull[STRETCHES];
    size_t count = 0;

    for (const struct point *next = kind->lowest; next < kind->lowest + STRETCHES; next++) {
        if (isinf(next->delay_ns))
            continue;
        while (count > 1 &&
               slope(hull[count - 2], hull[count - 1]) >= slope(hull[count - 2], *next))
            count--;
        hull[count++] = *next;
    }
    for (size_t i = 1; i < count; i++) {
        double middle_ns = (hull[0].time_ns + hull[count - 1].time_ns) / 2;
        double drift = slope(hull[i - 1], hull[i]);

        if (hull[i].time_ns >= middle_ns)
            return fabs(drift) <= DRIFT_MAX ? drift : 0;
    }
    return 0;
}

static double without_drift_ns(const struct kind *kind, const struct passage *packet)
{
    return (double)packet->wait_ns - kind->drift * (double)packet->sent_ns;
}

static void subtract(struct passages *passages, struct kind *kinds, size_t kind_count,
                     const uint16_t *kind_of)
{
    double span_ns = (double)passages_sent(passages, passages->sent.count - 1).sent_ns + 1;
    const struct kind *first = &kinds[kind_of[passages_arrival(passages, 0).flow]];

    for (size_t i = 0; i < passages->arrivals.count; i++) {
        struct passage packet = passages_arrived(passages, i);
        struct point point = { (double)packet.sent_ns, (double)packet.wait_ns };
        size_t stretch = (size_t)fmin(fmax(point.time_ns / span_ns, 0) * STRETCHES, STRETCHES - 1);
        struct point *lowest = &kinds[kind_of[packet.flow]].lowest[stretch];

        if (point.delay_ns < lowest->delay_ns)
            *lowest = point;
    }
    for (size_t k = 0; k < kind_count; k++)
        kinds[k].drift = fit_drift(&kinds[k]);
    for (size_t i = 0; i < passages->sent.count; i++) {
        struct passage packet = passages_sent(passages, i);
        struct kind *kind = &kinds[kind_of[packet.flow]];

        if (packet.fate == PASSAGE_ARRIVED)
            kind->offset_ns = fmin(kind->offset_ns, without_drift_ns(kind, &packet));
    }
    for (size_t i = 0; i < passages->sent.count; i++) {
        struct passage packet = passages_sent(passages, i);
        const struct kind *kind = &kinds[kind_of[packet.flow]];

        if (packet.fate != PASSAGE_ARRIVED)
            continue;
        packet.wait_ns = llround(without_drift_ns(kind, &packet) - kind->offset_ns);
        passages_update(passages, i, &packet);
    }
    passages->unloaded_ns = first->offset_ns;
    passages->drift = first->drift;
}

int baseline_remove(struct passages *passages, const struct source_trial *trial)
{
    size_t room = trial->plan->group_count * trial->testbed->host_count;
    struct kind *kinds;
    uint16_t *kind_of;
    int rc = -ENOMEM;

    if (!passages->arrivals.count)
        return 0;
    kinds = calloc(room, sizeof(*kinds));
    kind_of = calloc(trial->flow_count, sizeof(*kind_of));
    if (kinds && kind_of) {
        subtract(passages, kinds, find_kinds(trial, kinds, room, kind_of), kind_of);
        rc = 0;
    }
    free(kinds);
    free(kind_of);
    return rc;
}
