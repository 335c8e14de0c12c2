#include "analyzer/measures/cp/egress.h"

#define STANDING_FRAMES 8U /* a shallower queue may be chance, or a late timestamp */
#define STANDING_NOISE 8.0 /* the same, in steps of the delay from packet to packet */
#define NEAR_PEAK 0.9
#define CHUNKS 24U
#define CHUNKS_MIN 4U
#define CHUNK_PACKETS_MIN 12U
#define OUTLIER_DEVIATIONS 4.5 /* median deviations: three standard ones */
#define RATE_ERROR 0.002       /* of clocks and gaps between frames, which no count averages out */
#define STEADY_WITHIN 0.2      /* packets that a stall held up leave in a rush, at no steady rate */
#define LOOK_AHEAD 32U
#define CHART_POINTS_MAX 500U

/* The bytes queued in each class, once the first `entered` packets have come. */
struct class_depths {
    uint64_t depths[DSCP_COUNT];
    size_t entered;
    uint32_t peak_bytes;
};

/* Lets in all packets before `end`, and those that came by a time. */
static void admit(struct transits *transits, struct class_depths *queued, size_t end, int64_t by_ns)
{
    for (; queued->entered < transits->sent.count; queued->entered++) {
        struct transit packet = transits_sent(transits, queued->entered);
        uint64_t *depth = &queued->depths[transit_dscp(&packet)];

        if (queued->entered >= end && packet.sent_ns > by_ns)
            return;
        packet.found_bytes = (uint32_t)min_u64(*depth, UINT32_MAX);
        queued->peak_bytes = (uint32_t)max_u64(queued->peak_bytes, packet.found_bytes);
        *depth += packet.fate == TRANSIT_ARRIVED ? packet.wire_bytes : 0;
        transits_update(transits, queued->entered, &packet);
    }
}

/* Counting bytes in and out needs neither the rate nor any order of service. */
static void count_depths(struct transits *transits, struct egress *egress)
{
    struct class_depths queued = { 0 };

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        size_t index = transits_arrival(transits, i).packet;
        struct transit leaving = transits_sent(transits, index);
        uint64_t *depth = &queued.depths[transit_dscp(&leaving)];

        admit(transits, &queued, index + 1, transit_served_ns(&leaving));
        leaving = transits_sent(transits, index); /* it may only now have entered */
        *depth -= leaving.wire_bytes;
        leaving.left_bytes = (uint32_t)min_u64(*depth, UINT32_MAX);
        transits_update(transits, index, &leaving);
    }
    admit(transits, &queued, SIZE_MAX, 0);
    egress->peak_bytes = queued.peak_bytes;
}

static bool waits_exceed_noise(const struct transits *transits)
{
    struct transit before = transits_arrived(transits, 0);
    struct histogram steps = { 0 };
    int64_t longest_ns = 0;

    for (size_t i = 1; i < transits->arrivals.count; i++) {
        struct transit packet = transits_arrived(transits, i);

        if (packet.wait_ns > longest_ns)
            longest_ns = packet.wait_ns;
        if (packet.flow == before.flow)
            histogram_add(&steps, (uint64_t)llabs(packet.wait_ns - before.wait_ns));
        before = packet;
    }
    return !steps.count ||
           (double)longest_ns > STANDING_NOISE * histogram_percentile(&steps, 0.5).value;
}

/* Fills `paces` with ns a byte over equal counts of packets that left back to back. */
static size_t time_chunks(const struct transits *transits, uint64_t standing_bytes,
                          double paces[CHUNKS])
{
    size_t busy = 0, count = 0, packets = 0;
    double bytes = 0, span_ns = 0;

    for (size_t i = 1; i < transits->arrivals.count; i++)
        busy += transits_arrived(transits, i - 1).left_bytes >= standing_bytes;
    for (size_t i = 1; i < transits->arrivals.count && count < CHUNKS; i++) {
        struct transit_arrival before = transits_arrival(transits, i - 1), arrival;

        if (transits_sent(transits, before.packet).left_bytes < standing_bytes)
            continue;
        arrival = transits_arrival(transits, i);
        bytes += transits_sent(transits, arrival.packet).wire_bytes;
        span_ns += (double)(arrival.time_ns - before.time_ns);
        if (++packets < max_u64(busy / CHUNKS, CHUNK_PACKETS_MIN))
            continue;
        paces[count++] = span_ns / bytes;
        bytes = span_ns = 0;
        packets = 0;
    }
    return count;
}

/* The mean of the chunks near their median: one in which the switch stalled is left out. */
static bool find_rate(const struct transits *transits, uint64_t standing_bytes,
                      struct estimate *rate_bps)
{
    double paces[CHUNKS], deviations[CHUNKS], rate;
    size_t count = time_chunks(transits, standing_bytes, paces);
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
    rate = 8e9 / pace.mean;
    *rate_bps =
        estimate_around(round(rate), ceil(rate * (running_margin(&pace) / pace.mean + RATE_ERROR)));
    return running_margin(&pace) <= STEADY_WITHIN * pace.mean;
}

/*
 * Timestamps err late, and no packet can follow another faster than the rate allows; so those
 * that follow bound a packet's departure. Notes in `moves` by how much each moved.
 */
static void remove_noise(struct transits *transits, double rate_bps, struct histogram *moves)
{
    struct {
        int64_t time_ns;
        double bytes;
    } ahead[LOOK_AHEAD] = { 0 }; /* a ring of the next arrivals */
    double byte_ns = 8e9 / rate_bps;

    for (size_t i = 0, end = 0; i < transits->arrivals.count; i++) {
        struct transit_arrival arrival = transits_arrival(transits, i);
        struct transit packet = transits_sent(transits, arrival.packet);
        int64_t move_ns = 0;
        double bytes = 0;

        for (; end < min_u64(i + LOOK_AHEAD, transits->arrivals.count); end++) {
            ahead[end % LOOK_AHEAD].time_ns = transits_arrival(transits, end).time_ns;
            ahead[end % LOOK_AHEAD].bytes = transits_arrived(transits, end).wire_bytes;
        }
        for (size_t j = i + 1; j < end; j++) {
            int64_t gap_ns = ahead[j % LOOK_AHEAD].time_ns - arrival.time_ns;

            bytes += ahead[j % LOOK_AHEAD].bytes;
            if ((int64_t)(bytes * byte_ns) - gap_ns > move_ns)
                move_ns = (int64_t)(bytes * byte_ns) - gap_ns;
        }
        if (move_ns > packet.wait_ns)
            move_ns = packet.wait_ns;
        packet.wait_ns -= move_ns;
        transits_update(transits, arrival.packet, &packet);
        histogram_add(moves, (uint64_t)move_ns);
    }
}

static void find_overload(const struct transits *transits, uint64_t standing_bytes,
                          struct egress *egress)
{
    egress->from_ns = INT64_MAX;
    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);

        if (packet.found_bytes >= standing_bytes && packet.sent_ns < egress->from_ns)
            egress->from_ns = packet.sent_ns;
        if (packet.found_bytes >= NEAR_PEAK * egress->peak_bytes)
            egress->until_ns = packet.sent_ns;
    }
}

struct egress egress_trace(struct transits *transits, struct result *result)
{
    struct egress egress = { 0 };
    struct histogram moves = { 0 };
    uint64_t standing_bytes;
    double bytes_per_ns;

    transits_settle(transits, result->trial, result);
    count_depths(transits, &egress);
    standing_bytes = max_u64(STANDING_FRAMES * transits->frame_bytes, egress.peak_bytes / 4);
    egress.formed =
        waits_exceed_noise(transits) && find_rate(transits, standing_bytes, &egress.rate_bps);
    if (!egress.formed)
        return egress;
    bytes_per_ns = egress.rate_bps.value / 8e9;
    remove_noise(transits, egress.rate_bps.value * (1 + RATE_ERROR), &moves);
    count_depths(transits, &egress);
    find_overload(transits, standing_bytes, &egress);
    /* Depths move in whole frames, and a little of the noise stays. */
    egress.depth_error_bytes =
        transits->frame_bytes / 2.0 +
        (histogram_percentile(&moves, 0.5).value / 4 + (double)result->trial->resolution_ns) *
            bytes_per_ns;
    egress.blur_bytes = histogram_percentile(&moves, 0.9).value * bytes_per_ns;
    return egress;
}

void egress_draw(const struct transits *transits, struct result *result)
{
    json_t *chart = chart_add(
        result, "Queue depth", "The deepest queue that packets found, and that marked ones found.",
        (struct axis){ "time", "ns", false }, (struct axis){ "depth", "bytes", false });
    json_t *all = chart_curve(chart, "all packets", CHART_LINE);
    json_t *marked = chart_curve(chart, "marked", CHART_POINTS);
    size_t step = transits->sent.count / CHART_POINTS_MAX + 1;

    for (size_t first = 0; first < transits->sent.count; first += step) {
        double time_ns = (double)transits_sent(transits, first).sent_ns;
        double deepest = 0, deepest_marked = NAN;

        for (size_t i = first; i < min_u64(first + step, transits->sent.count); i++) {
            struct transit packet = transits_sent(transits, i);

            deepest = fmax(deepest, packet.found_bytes);
            if (transit_marked(&packet))
                deepest_marked = fmax(deepest_marked, packet.found_bytes);
        }
        chart_point(all, time_ns, deepest);
        if (!isnan(deepest_marked))
            chart_point(marked, time_ns, deepest_marked);
    }
}
