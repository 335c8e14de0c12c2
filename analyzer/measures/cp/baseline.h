/* The delay of the unloaded path, which holds the offset and the drift of the two clocks. */
#pragma once

#include "analyzer/measures/cp/transits.h"
#include "common/util/hull.h"

#define BASELINE_STRETCHES 256U

/* Packets from one host's clock, of one size, which therefore share an unloaded delay. */
struct packet_kind {
    uint8_t host;
    uint32_t payload_bytes;
    /* Time and delay of the fastest packet in each stretch of the trial; infinite for none. */
    struct hull_point lowest[BASELINE_STRETCHES];
    double drift, offset_ns;
};

/* It takes the packets that arrived three times over, each with its one-way delay in `wait_ns`. */
struct baseline {
    struct packet_kind *kinds;
    size_t kind_count;
    uint16_t *kind_of; /* by flow */
    double span_ns;
};

/* Until the trial is over. */
struct baseline baseline_open(const struct transits *transits, const struct source_trial *trial);

/* The first time. */
static inline void baseline_add_to_drift(const struct baseline *baseline,
                                         const struct transit *packet)
{
    struct hull_point point = { (double)packet->sent_ns, (double)packet->wait_ns };
    int stretch = (int)min_double(max_double(point.x / baseline->span_ns, 0) * BASELINE_STRETCHES,
                                  BASELINE_STRETCHES - 1);
    struct hull_point *lowest = &baseline->kinds[baseline->kind_of[packet->flow]].lowest[stretch];

    if (point.y < lowest->y)
        *lowest = point;
}

void baseline_fit_drifts(const struct baseline *baseline);

static inline double without_drift_ns(const struct packet_kind *kind, const struct transit *packet)
{
    return (double)packet->wait_ns - kind->drift * (double)packet->sent_ns;
}

/* The second time. */
static inline void baseline_add_to_offset(const struct baseline *baseline,
                                          const struct transit *packet)
{
    struct packet_kind *kind = &baseline->kinds[baseline->kind_of[packet->flow]];
    double delay_ns = without_drift_ns(kind, packet);

    if (delay_ns < kind->offset_ns)
        kind->offset_ns = delay_ns;
}

/* The third time: its delay above that of the unloaded path. */
static inline int64_t baseline_wait_ns(const struct baseline *baseline,
                                       const struct transit *packet)
{
    const struct packet_kind *kind = &baseline->kinds[baseline->kind_of[packet->flow]];

    return round_to_i64(without_drift_ns(kind, packet) - kind->offset_ns);
}

/* Sets the transits' unloaded delay, skew and drift. A packet must have arrived. */
void baseline_describe(const struct baseline *baseline, struct transits *transits);
