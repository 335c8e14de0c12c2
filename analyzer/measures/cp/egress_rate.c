/* The pace at which packets leave while a queue stands, and how many queues they leave. */
#include "analyzer/measures/cp/egress.h"

#define CHUNKS 24U
#define CHUNKS_MIN 4U
#define CHUNK_PACKETS_MIN 12U
#define OUTLIER_DEVIATIONS 4.5 /* median deviations: three standard ones */
#define RATE_ERROR 0.002       /* of clocks and gaps between frames, which no count averages out */
#define STEADY_WITHIN 0.2      /* packets that a stall held up leave in a rush, at no steady rate */
#define QUEUES_MAX 16U
#define BLOCK_PACKETS 256U
#define BLOCKS_MIN 4U
#define BLOCKS_MAX 64U
#define AS_GOOD 1.03 /* a multiple of the period explains no more than it does, but by chance */
#define CLEARLY_WORSE 1.1
#define PERIOD_EXPLAINS 0.8
#define PLAIN_VARIANCE 8.0 /* in packets squared: in so much disorder a period would show */

/* Goes through the packets of the egress that left right behind the one before. */
struct standing_walk {
    const struct transits *transits;
    const struct egress *egress;
    double standing_ns;
    size_t next;
    bool stands, follows; /* the latter: so did the packet before */
    struct transit packet;
    int64_t time_ns, gap_ns;
};

static inline __attribute__((always_inline)) bool step(struct standing_walk *walk)
{
    for (walk->follows = walk->stands; walk->next < walk->transits->arrivals.count;) {
        struct transit_arrival arrival = transits_arrival(walk->transits, walk->next++);

        if (walk->egress->flows[arrival.flow].elsewhere)
            continue;
        walk->packet = transits_sent(walk->transits, arrival.packet);
        walk->gap_ns = arrival.time_ns - walk->time_ns;
        walk->time_ns = arrival.time_ns;
        if (egress_queues(walk->egress, arrival.flow))
            walk->stands = (double)walk->packet.wait_ns >= walk->standing_ns;
        if (walk->stands && walk->follows)
            return true;
        walk->follows = walk->stands;
    }
    return false;
}

/* Sums for the slope of time on bytes, with a line of its own through each unbroken run. */
struct pace_fit {
    size_t packets;
    double count, bytes, time_ns, mean_bytes, mean_ns; /* of the present run */
    double squares, products;
};

static struct pace_fit fit_pace(struct standing_walk walk)
{
    struct pace_fit fit = { 0 };

    for (int64_t last_ns = 0; step(&walk); last_ns = walk.time_ns, fit.packets++) {
        if (walk.time_ns - walk.gap_ns != last_ns)
            fit.count = fit.bytes = fit.time_ns = fit.mean_bytes = fit.mean_ns = 0;
        fit.bytes += walk.packet.wire_bytes;
        fit.time_ns += (double)walk.gap_ns;

        double distance = fit.bytes - fit.mean_bytes;

        fit.mean_bytes += distance / ++fit.count;
        fit.mean_ns += (fit.time_ns - fit.mean_ns) / fit.count;
        fit.squares += distance * (fit.bytes - fit.mean_bytes);
        fit.products += distance * (fit.time_ns - fit.mean_ns);
    }
    return fit;
}

/* Fills `paces` with ns a byte over equal counts of packets. */
static size_t time_chunks(struct standing_walk walk, size_t chunk_packets, double paces[CHUNKS])
{
    size_t count = 0, packets = 0;
    double bytes = 0, span_ns = 0;

    while (count < CHUNKS && step(&walk)) {
        bytes += walk.packet.wire_bytes;
        span_ns += (double)walk.gap_ns;
        if (++packets < chunk_packets)
            continue;
        paces[count++] = span_ns / bytes;
        bytes = span_ns = 0;
        packets = 0;
    }
    return count;
}

/*
 * The interval is that of the chunks near their median: one in which the switch stalled is left
 * out. The line through all packets is finer, and is the value unless such a stall has bent it.
 */
bool egress_find_rate(const struct transits *transits, double standing_ns, struct egress *egress)
{
    struct standing_walk walk = { transits, egress, .standing_ns = standing_ns };
    struct pace_fit fit = fit_pace(walk);
    double paces[CHUNKS], deviations[CHUNKS], rate, margin;
    size_t count = time_chunks(walk, max_u64(fit.packets / CHUNKS, CHUNK_PACKETS_MIN), paces);
    struct running pace = { 0 };

    if (count < CHUNKS_MIN)
        return false;
    sort_doubles(paces, count);
    for (size_t i = 0; i < count; i++)
        deviations[i] = fabs(paces[i] - paces[count / 2]);
    sort_doubles(deviations, count);
    for (size_t i = 0; i < count; i++)
        if (fabs(paces[i] - paces[count / 2]) <= OUTLIER_DEVIATIONS * deviations[count / 2])
            running_add(&pace, paces[i]);
    if (pace.mean <= 0)
        return false;
    margin = running_margin(&pace) / pace.mean + RATE_ERROR;
    rate = 8e9 / pace.mean;
    if (fabs(fit.products / fit.squares / pace.mean - 1) <= margin)
        rate = 8e9 * fit.squares / fit.products;
    egress->rate_bps = estimate_around(round(rate), ceil(rate * margin));
    return running_margin(&pace) <= STEADY_WITHIN * pace.mean;
}

/* The variance of a block's values about the means of their places in a period. */
static double unexplained(const double steps[BLOCK_PACKETS], unsigned period)
{
    double squares = 0;

    for (unsigned place = 0; place < period; place++) {
        struct running values = { 0 };

        for (unsigned i = place; i < BLOCK_PACKETS; i += period)
            running_add(&values, steps[i]);
        squares += values.squares;
    }
    return squares / (BLOCK_PACKETS - period);
}

/*
 * While N equal queues all stand, every Nth arrival comes from the same one, by the same path. So
 * how far each packet is out of the order of sending repeats with that period, however late the
 * timestamps are. Paths that meet before a single queue show no such period.
 */
unsigned egress_count_queues(const struct transits *transits, const struct egress *egress)
{
    struct standing_walk walk = { transits, egress,
                                  .standing_ns =
                                      fmax(egress->peak_wait_ns / 4, 2 * egress->noise_ns) };
    double steps[BLOCK_PACKETS], variances[QUEUES_MAX + 1] = { 0 }, least = INFINITY, last = 0;
    unsigned count = 0, blocks = 0, period = 1;

    for (size_t next = 0; blocks < BLOCKS_MAX && step(&walk); next = walk.next) {
        double place = transits_arrival(transits, walk.next - 1).packet;

        count = walk.next == next + 1 ? count : 0;
        if (count++)
            steps[count - 2] = place - last;
        last = place;
        if (count <= BLOCK_PACKETS)
            continue;
        for (unsigned n = 1; n <= QUEUES_MAX; n++)
            variances[n] += unexplained(steps, n);
        count = 0;
        blocks++;
    }
    for (unsigned n = 1; n <= QUEUES_MAX; n++)
        least = fmin(least, variances[n]);
    while (variances[period] > CLEARLY_WORSE * least)
        period++;
    if (blocks < BLOCKS_MIN)
        return 0;
    if (least < PERIOD_EXPLAINS * variances[1])
        return variances[period] <= AS_GOOD * least ? period : 0;
    return variances[1] > PLAIN_VARIANCE * blocks;
}
