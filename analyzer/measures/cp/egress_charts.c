/* Charts of packets that egress_trace() has timed. */
#include "analyzer/measures/cp/egress.h"

#define DELAY_BINS 120U
#define RATE_BINS 60U
#define DEPTH_POINTS_MAX 500U
#define LOSS_POINTS_MAX 400U
#define SENDERS_DRAWN 16U

/* Equal parts of the time from the first packet's sending to the last one's arrival. */
struct bins {
    double from_ns, width_ns;
    size_t count;
};

static struct bins bins_of(const struct transits *transits, size_t count)
{
    double from_ns = INFINITY, until_ns = 0;

    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);

        from_ns = min_double(from_ns, (double)packet.sent_ns);
        until_ns = max_double(
            until_ns,
            (double)(packet.fate == TRANSIT_ARRIVED ? transit_served_ns(&packet) : packet.sent_ns));
    }
    return (struct bins){ from_ns, fmax(until_ns - from_ns, 1) / (double)count, count };
}

static size_t bin_at(struct bins bins, int64_t time_ns)
{
    return (size_t)min_double(max_double(((double)time_ns - bins.from_ns) / bins.width_ns, 0),
                              (double)bins.count - 1);
}

static double bin_ns(struct bins bins, size_t bin)
{
    return round(bins.from_ns + ((double)bin + 0.5) * bins.width_ns);
}

json_t *egress_draw_depths(const struct transits *transits, struct result *result)
{
    json_t *chart = chart_add(
        result, "Queue depth", "The deepest queue that packets found, and that marked ones found.",
        (struct axis){ "time", "ns", false }, (struct axis){ "depth", "bytes", false });
    json_t *all = chart_curve(chart, "all packets", CHART_LINE);
    json_t *marked = chart_curve(chart, "marked", CHART_POINTS);
    size_t step = transits->sent.count / DEPTH_POINTS_MAX + 1;

    for (size_t first = 0; first < transits->sent.count; first += step) {
        double time_ns = (double)transits_sent(transits, first).sent_ns;
        double deepest = 0, deepest_marked = -1;

        for (size_t i = first; i < min_u64(first + step, transits->sent.count); i++) {
            struct transit packet = transits_sent(transits, i);

            deepest = max_double(deepest, packet.found_bytes);
            if (transit_marked(&packet))
                deepest_marked = max_double(deepest_marked, packet.found_bytes);
        }
        chart_point(all, time_ns, deepest);
        if (deepest_marked >= 0)
            chart_point(marked, time_ns, deepest_marked);
    }
    return chart;
}

json_t *egress_draw_delays(const struct transits *transits, struct result *result)
{
    json_t *chart = chart_add(result, "Delay by sender",
                              "In one queue, all senders wait alike and the curves coincide. A "
                              "sender that does not wait has a queue of its own.",
                              (struct axis){ "time of leaving the switch", "ns", false },
                              (struct axis){ "delay", "ns", false });
    struct running *waits = TRIAL_ARRAY(struct running, (size_t)SENDERS_DRAWN * DELAY_BINS);
    struct bins bins = bins_of(transits, DELAY_BINS);

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit packet = transits_arrived(transits, i);
        size_t sender = result->trial->flows[packet.flow].sender;

        if (sender < SENDERS_DRAWN && !judged_conf(result->trial, packet.flow)->crowd)
            running_add(&waits[sender * DELAY_BINS + bin_at(bins, transit_served_ns(&packet))],
                        (double)packet.wait_ns);
    }
    for (size_t sender = 0; sender < SENDERS_DRAWN; sender++) {
        json_t *points = NULL;

        for (size_t bin = 0; bin < DELAY_BINS; bin++) {
            const struct running *wait = &waits[sender * DELAY_BINS + bin];

            if (!wait->count)
                continue;
            points =
                points ? points : chart_curve(chart, textf("sender %zu", sender), CHART_POINTS);
            /* Side by side, so that none hides another. */
            chart_point(points, bin_ns(bins, bin) + round(bins.width_ns * (double)(sender % 4) / 4),
                        round(wait->mean));
        }
    }
    return chart;
}

json_t *egress_draw_rates(const struct transits *transits, struct result *result)
{
    json_t *chart = chart_add(
        result, "Offered and forwarded",
        "While more is offered than the egress sends, the forwarded rate is the egress's.",
        (struct axis){ "time", "ns", false }, (struct axis){ "rate", "bit/s", false });
    json_t *curves[] = { chart_curve(chart, "offered", CHART_LINE),
                         chart_curve(chart, "forwarded", CHART_LINE) };
    struct bins bins = bins_of(transits, RATE_BINS);
    double bytes[2][RATE_BINS] = { { 0 } };

    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);

        bytes[0][bin_at(bins, packet.sent_ns)] += packet.wire_bytes;
        if (packet.fate == TRANSIT_ARRIVED)
            bytes[1][bin_at(bins, transit_served_ns(&packet))] += packet.wire_bytes;
    }
    for (size_t curve = 0; transits->sent.count && curve < 2; curve++)
        for (size_t bin = 0; bin < RATE_BINS; bin++)
            chart_point(curves[curve], bin_ns(bins, bin),
                        round(bytes[curve][bin] * 8e9 / bins.width_ns));
    return chart;
}

json_t *egress_draw_losses(const struct transits *transits, uint16_t sender, struct result *result)
{
    json_t *chart = chart_add(
        result, "Packets of the paused sender",
        "With enough headroom, all of them arrive. Those that follow the losses were "
        "kept back until the pause ended.",
        (struct axis){ "sent so far", "bytes", false }, (struct axis){ "so far", "bytes", false });
    json_t *curves[] = { chart_curve(chart, "arrived", CHART_LINE),
                         chart_curve(chart, "lost", CHART_LINE) };
    double bytes[2] = { 0 };
    size_t count = 0, step = 1 + transits->sent.count / LOSS_POINTS_MAX;

    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);

        if (result->trial->flows[packet.flow].sender != sender || packet.fate == TRANSIT_UNKNOWN)
            continue;
        bytes[packet.fate == TRANSIT_LOST] += packet.wire_bytes;
        for (size_t curve = 0; count % step == 0 && curve < 2; curve++)
            chart_point(curves[curve], bytes[0] + bytes[1], bytes[curve]);
        count++;
    }
    return chart;
}
