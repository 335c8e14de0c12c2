/* How much of the switch's buffer each of the tester's ports held, and which were paused. */
#include "analyzer/measures/cp/pfc.h"
#include "analyzer/source/flow_control.h"

#define OVERFLOW_LOSSES 4 /* among a port's last 8 packets; a bad link loses them far apart */
/* Of the most that a port held, which includes what waited in the tester once it was paused. */
#define RISE_FROM 0.25
#define RISE_TO 0.5

/* A port's packets that have not left by some time, in order of arrival. */
struct window {
    size_t first;
    double bytes;
};

static void slide(const struct transits *transits, const struct source_trial *trial,
                  uint16_t sender, size_t end, int64_t until_ns, struct window *window)
{
    for (; window->first < end; window->first++) {
        struct transit_arrival arrival = transits_arrival(transits, window->first);

        if (arrival.time_ns > until_ns)
            return;
        if (sender_of(trial, arrival.flow) == sender)
            window->bytes -= transits_sent(transits, arrival.packet).wire_bytes;
    }
}

/* The most of the sender's bytes that its own packets found, or those of unpaused ports. */
static double most_found(const struct transits *transits, const struct source_trial *trial,
                         const struct ingress *ports, uint16_t sender, bool own, size_t before)
{
    struct window window = { 0 };
    double most = 0;

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit_arrival arrival = transits_arrival(transits, i);
        uint16_t from = sender_of(trial, arrival.flow);
        bool looks = own ? from == sender : ports[from].counted && !ports[from].paused;

        if (from != sender && !looks)
            continue;

        struct transit packet = transits_sent(transits, arrival.packet);

        window.bytes += from == sender ? packet.wire_bytes : 0;
        if (!looks || arrival.packet >= before)
            continue;
        slide(transits, trial, sender, i, arrival.time_ns - packet.wait_ns, &window);
        most = max_double(most, window.bytes);
    }
    return most;
}

/* What the port sent less what left of it, in the steepest of its climbs. */
static double rise_bps(const struct transits *transits, const struct source_trial *trial,
                       const struct ingress *port)
{
    struct window window = { 0 };
    double from_ns = NAN, from_bytes = 0, steepest = 0;

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit_arrival arrival = transits_arrival(transits, i);

        if (sender_of(trial, arrival.flow) != port->sender)
            continue;

        struct transit packet = transits_sent(transits, arrival.packet);

        window.bytes += packet.wire_bytes;
        slide(transits, trial, port->sender, i, arrival.time_ns - packet.wait_ns, &window);
        if (window.bytes <= fmax(RISE_FROM * port->held_bytes, packet.wire_bytes)) {
            from_ns = (double)packet.sent_ns;
            from_bytes = window.bytes;
        } else if (window.bytes >= RISE_TO * port->held_bytes) {
            steepest = fmax(steepest,
                            (window.bytes - from_bytes) * 8e9 / ((double)packet.sent_ns - from_ns));
            from_ns = NAN;
        }
    }
    return steepest;
}

/* The index in `sent` at which the sender began to lose packets in a run, or 0. */
static size_t first_overflow(const struct transits *transits, const struct source_trial *trial,
                             uint16_t sender)
{
    size_t began = 0;
    uint8_t lost = 0; /* a bit for each of its last packets */

    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);

        if (sender_of(trial, packet.flow) != sender)
            continue;
        began = lost ? began : i;
        lost = (uint8_t)(lost << 1 | (packet.fate == TRANSIT_LOST));
        if (__builtin_popcount(lost) >= OVERFLOW_LOSSES)
            return began;
    }
    return 0;
}

struct ingress *ingress_trace(const struct transits *transits, const struct source_trial *trial,
                              const struct egress *egress)
{
    struct ingress *ports = TRIAL_ARRAY(struct ingress, SCENARIO_SENDERS_MAX);
    struct ingress *list = NULL, **end = &list;
    bool *lost = TRIAL_ARRAY(bool, SCENARIO_SENDERS_MAX);

    for (uint32_t i = 0; i < transits->flow_count; i++) {
        struct ingress *port = &ports[sender_of(trial, i)];

        if (egress->flows[i].sent && !port->sent) {
            struct flow_control seen =
                flow_control_at(trial, &trial->plan->flows[i].end[SIDE_REQUESTER]);

            *port = (struct ingress){ .sender = sender_of(trial, i),
                                      .sent = true,
                                      .counted = seen.counted,
                                      .paused = pause_seen(seen.received) };
        }
        port->bytes += egress->flows[i].bytes;
        lost[sender_of(trial, i)] |= egress->flows[i].lost > 0;
    }
    for (uint16_t i = 0; i < SCENARIO_SENDERS_MAX; i++) {
        size_t overflow = lost[i] ? first_overflow(transits, trial, i) : 0;

        if (!ports[i].sent)
            continue;
        ports[i].held_bytes = most_found(transits, trial, ports, i, true, SIZE_MAX);
        if (ports[i].paused) {
            ports[i].witnessed_bytes = most_found(transits, trial, ports, i, false, SIZE_MAX);
            ports[i].rise_bps = rise_bps(transits, trial, &ports[i]);
        }
        if (overflow)
            ports[i].overflow_bytes = most_found(transits, trial, ports, i, true, overflow);
        *end = &ports[i];
        end = &ports[i].next;
    }
    return list;
}
