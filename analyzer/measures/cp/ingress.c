/* How much of the switch's buffer each of the tester's ports held, and which were paused. */
#include "analyzer/measures/cp/pfc.h"
#include "analyzer/source/flow_control.h"

#define OVERFLOW_LOSSES 4 /* among a port's last 8 packets; a bad link loses them far apart */
#define EMPTY_FRAMES 2.0
#define OVERTAKEN_FRAMES 8.0 /* by which ports that take turns may pass each other */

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

/* The most of the sender's bytes that the packets of `witnesses` found, or for NULL its own. */
static double most_found(const struct transits *transits, const struct source_trial *trial,
                         uint16_t sender, const bool *witnesses, size_t before)
{
    struct window window = { 0 };
    double most = 0;

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit_arrival arrival = transits_arrival(transits, i);
        uint16_t from = sender_of(trial, arrival.flow);
        bool looks = witnesses ? witnesses[from] : from == sender;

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

void ingress_trace_held(const struct transits *transits, const struct source_trial *trial,
                        struct ingress *port)
{
    port->held_bytes = most_found(transits, trial, port->sender, NULL, SIZE_MAX);
}

/* How many of the sender's packets were lost just before `*index`, which becomes the first's. */
static size_t lost_before(const struct transits *transits, const struct source_trial *trial,
                          uint16_t sender, size_t *index)
{
    size_t count = 0;

    for (size_t i = *index; i--;) {
        struct transit packet = transits_sent(transits, i);

        if (sender_of(trial, packet.flow) != sender)
            continue;
        if (packet.fate != TRANSIT_LOST)
            break;
        *index = i;
        count++;
    }
    return count;
}

/* What a paused port shows where it stopped. */
struct stops {
    double rise_bps;
    size_t lost, first_lost; /* just before them; the latter is an index in `sent` */
};

/*
 * A packet was held back in the tester if another port's, which set out later, arrived before it.
 * It also was if more arrived since the last one than all other ports could have sent meanwhile.
 */
static struct stops find_stops(const struct transits *transits, const struct source_trial *trial,
                               const struct egress *egress, uint16_t sender, unsigned ports)
{
    double frame_ns = transits->frame_bytes * 8e9 / (double)trial->plan->link_bps;
    double slack_ns = 2 * egress->noise_ns + OVERTAKEN_FRAMES * frame_ns;
    double from_ns = NAN, from_bytes = 0, others_ns = -INFINITY; /* NAN: some bytes have left */
    double last_ns = -INFINITY, between_ns = 0; /* the latter is the wire time of others' packets */
    struct window window = { 0 };
    struct stops stops = { 0 };
    bool held = false;

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit_arrival arrival = transits_arrival(transits, i);
        struct transit packet = transits_sent(transits, arrival.packet);
        int64_t entered_ns = arrival.time_ns - packet.wait_ns;

        if (sender_of(trial, arrival.flow) != sender) {
            if (egress->flows[arrival.flow].unrelated || egress->flows[arrival.flow].elsewhere)
                continue;
            others_ns = fmax(others_ns, (double)entered_ns);
            between_ns += packet.wire_bytes * 8e9 / (double)trial->plan->link_bps;
            continue;
        }

        double undrained = window.bytes += packet.wire_bytes;

        slide(transits, trial, sender, i, entered_ns, &window);
        if (window.bytes <= EMPTY_FRAMES * transits->frame_bytes) {
            from_ns = (double)packet.sent_ns;
            from_bytes = window.bytes;
        } else if (window.bytes < undrained) {
            from_ns = NAN;
        }

        bool was_held = held;

        held = others_ns > (double)entered_ns + slack_ns ||
               between_ns > (ports - 1) * ((double)packet.sent_ns - last_ns + slack_ns);
        between_ns = 0;
        last_ns = (double)packet.sent_ns;
        if (!held || was_held)
            continue;

        size_t first = arrival.packet, lost = lost_before(transits, trial, sender, &first);

        stops.first_lost = lost && !stops.lost ? first : stops.first_lost;
        stops.lost += lost;
        stops.rise_bps = fmax(stops.rise_bps, (window.bytes - from_bytes) * 8e9 /
                                                  ((double)packet.sent_ns - from_ns));
        from_ns = NAN;
    }
    return stops;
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

struct ingress *ingress_list(const struct source_trial *trial, const struct egress *egress)
{
    struct ingress *ports = TRIAL_ARRAY(struct ingress, SCENARIO_SENDERS_MAX), *list = NULL;

    for (uint32_t i = 0; i < trial->flow_count; i++) {
        struct ingress *port = &ports[sender_of(trial, i)];

        if (egress->flows[i].sent && !port->bytes) {
            struct flow_control seen =
                flow_control_at(trial, &trial->plan->flows[i].end[SIDE_REQUESTER]);

            *port = (struct ingress){ .sender = sender_of(trial, i),
                                      .counted = seen.counted,
                                      .paused = pause_seen(seen.received) };
        }
        port->bytes += egress->flows[i].bytes;
        port->lost += egress->flows[i].lost;
    }
    for (size_t i = SCENARIO_SENDERS_MAX; i--;) {
        ports[i].next = list;
        list = ports[i].bytes ? &ports[i] : list;
    }
    return list;
}

void ingress_trace_stops(const struct transits *transits, const struct source_trial *trial,
                         const struct egress *egress, struct ingress *ports)
{
    bool unpaused[SCENARIO_SENDERS_MAX] = { 0 };
    uint64_t all_lost = 0;

    EACH (port, ports) {
        unpaused[port->sender] = port->counted && !port->paused;
        all_lost += port->lost;
    }
    EACH (port, ports) {
        if (!port->paused)
            continue;

        struct stops stops =
            find_stops(transits, trial, egress, port->sender, (unsigned)LENGTH(ports));
        size_t overflow = port->lost ? first_overflow(transits, trial, port->sender) : 0;

        port->witnessed_bytes = most_found(transits, trial, port->sender, unpaused, SIZE_MAX);
        port->rise_bps = stops.lost ? 0 : stops.rise_bps;
        /* However few, losses that lie nowhere else are no bad link's. */
        if (!overflow && stops.lost == all_lost)
            overflow = stops.first_lost;
        if (overflow)
            port->overflow_bytes = most_found(transits, trial, port->sender, NULL, overflow);
    }
}
