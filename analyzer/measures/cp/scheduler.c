/* The egress's rate, and whether all senders wait in one queue for it. */
#include "analyzer/measures/cp/egress.h"

#define LIGHT_SHARE 0.5   /* of the busiest QP's packets */
#define MISSED_PATH 0.001 /* the chance that none of a sender's QPs takes the loaded path */
#define STEADY_WIDTH 0.15
#define STRETCH_PACKETS 128U
#define SENDERS_MIN 3U /* two ports may well belong to one ingress group */

struct sender_queues {
    uint64_t bytes;
    unsigned shared, apart; /* of its QPs */
};

/* Counts of senders. */
struct sender_counts {
    unsigned shared, apart;
    unsigned heavy; /* it shares; but with as much load, a queue of its own would look the same */
};

/* Whether the busiest sender has QPs on other source ports, of which most told nothing. */
static bool paths_in_doubt(const struct source_trial *trial, const struct egress *egress)
{
    int unknown_over_known = 0;

    for (uint32_t i = 0; i < trial->flow_count; i++)
        if (i != egress->busiest && egress->flows[i].sent && !egress->flows[i].unrelated &&
            trial->flows[i].sender == trial->flows[egress->busiest].sender)
            unknown_over_known += egress->flows[i].queue == QUEUE_UNKNOWN ? 1 : -1;
    return !egress->several_paths && unknown_over_known > 0;
}

static struct sender_counts count_senders(const struct source_trial *trial,
                                          const struct egress *egress)
{
    struct sender_queues senders[SCENARIO_SENDERS_MAX] = { 0 };
    const struct sender_queues *sender, *end = senders + ARRAY_SIZE(senders);
    struct sender_counts counts = { 0 };
    double on_path = 0, known = 0; /* QPs of the senders that share */

    for (size_t i = 0; i < trial->flow_count; i++) {
        struct sender_queues *own = &senders[sender_of(trial, i)];

        if (egress->flows[i].unrelated)
            continue;
        own->bytes += egress->flows[i].bytes;
        own->shared += egress->flows[i].queue == QUEUE_SHARED;
        own->apart += egress->flows[i].queue == QUEUE_APART;
    }
    for (sender = senders; sender < end; sender++) {
        if (!sender->shared)
            continue;
        counts.shared++;
        counts.heavy +=
            (double)sender->bytes > LIGHT_SHARE * (double)egress->flows[egress->busiest].bytes;
        on_path += sender->shared;
        known += sender->shared + sender->apart;
    }
    /* Among several paths, a sender has a queue of its own only if some QP must be on this one. */
    on_path = fmin(estimate_share(on_path, fmax(known, 1)).high,
                   egress->rate_bps.value / (double)trial->plan->link_bps);
    for (sender = senders; sender < end; sender++)
        counts.apart += sender->apart && !sender->shared &&
                        (!egress->several_paths || pow(1 - on_path, sender->apart) < MISSED_PATH);
    return counts;
}

static const char *report_scheduler(struct result *result, struct topic scheduler,
                                    struct sender_counts counts)
{
    if (counts.apart) {
        result_choice(result, scheduler, "voq");
        result_figure(result,
                      (struct topic){ "cp.voq_group", "", "senders that share one queue", NULL },
                      estimate_around(counts.shared, 0));
        return ", from separate queues for different senders";
    }
    if (counts.shared >= SENDERS_MIN && counts.heavy == 1) {
        result_choice(result, scheduler, "fifo");
        return ", from one queue for all senders";
    }
    result_undetermined(result, scheduler,
                        "no sender overtook another, but it takes one heavy and two "
                        "light senders, on three ports, to show a single queue");
    return "";
}

/* The most that the egress sent over a stretch of packets. It is at least that fast. */
static double least_rate_bps(const struct transits *transits, const struct egress *egress)
{
    double most_bps = NAN;

    for (size_t first = 0; first + STRETCH_PACKETS < transits->arrivals.count;
         first += STRETCH_PACKETS / 2) {
        double span_ns = (double)(transits_arrival(transits, first + STRETCH_PACKETS).time_ns -
                                  transits_arrival(transits, first).time_ns);
        double bytes = 0;

        for (size_t i = first; i < first + STRETCH_PACKETS; i++) {
            struct transit packet = transits_arrived(transits, i);

            bytes += egress->flows[packet.flow].elsewhere ? 0 : packet.wire_bytes;
        }
        most_bps = fmax(most_bps, floor(bytes * 8e9 / (span_ns + egress->peak_wait_ns + 1)));
    }
    return most_bps;
}

static void report(struct result *result, const struct transits *transits,
                   const struct egress *egress, struct sender_counts counts)
{
    struct topic rate = parameter_topic(CP_RATE, NULL),
                 scheduler = parameter_topic(CP_SCHEDULER, NULL);
    struct topic sprays = { "cp.sprays", "", "whether one QP's packets take several paths", NULL };
    const char *several = "this is one of several paths; `anytest fingerprint --role cp` loads "
                          "them all";
    const char *doubt = "too few QPs met the queue to tell whether this is one of several paths";
    const char *unsteady = "the egress kept no steady pace; check for other traffic on it, and "
                           "for stalls of the tester";

    if (!egress->formed) {
        /* A search's burst may fit into a shaper's bucket, and must not clear the egress. */
        result_bound(result, rate, result->trial->searched ? NAN : least_rate_bps(transits, egress),
                     NAN, egress_why_no_queue(egress));
        result_undetermined(result, scheduler, egress_why_no_queue(egress));
    } else if (egress->rate_bps.high - egress->rate_bps.low >
               STEADY_WIDTH * egress->rate_bps.value) {
        result_undetermined(result, rate, unsteady);
        result_undetermined(result, scheduler, unsteady);
    } else if (paths_in_doubt(result->trial, egress)) {
        result_bound(result, rate, egress->rate_bps.low, NAN, doubt);
        result_undetermined(result, scheduler, doubt);
    } else if (egress->several_paths) {
        const char *how = report_scheduler(result, scheduler, counts);

        result_bound(result, rate, egress->rate_bps.low, NAN, several);
        result_flag(result, sprays, false);
        result_headline(result, textf("one of several paths sends %s%s",
                                      quantity(egress->rate_bps.value, "bit/s"), how));
    } else {
        const char *how = report_scheduler(result, scheduler, counts);

        result_figure(result, rate, egress->rate_bps);
        result_flag(result, sprays, egress->sprayed);
        if (egress->queues)
            result_figure(result, EGRESS_PATHS_TOPIC, estimate_around(egress->queues, 0));
        result_headline(
            result, textf("the egress sends %s%s", quantity(egress->rate_bps.value, "bit/s"), how));
    }
}

static void exhibit(const struct transits *transits, const struct egress *egress,
                    struct sender_counts counts, struct result *result)
{
    double waits_ns[QUEUE_APART + 1] = { 0 }, packets[QUEUE_APART + 1] = { 0 };

    for (const struct queue_use *it = egress->flows; it < egress->flows + transits->flow_count;
         it++) {
        waits_ns[it->queue] += it->own_ns;
        packets[it->queue] += (double)it->compared;
    }

    const char *shared = textf("The packets of %u sender%s waited %s on average", counts.shared,
                               plural(counts.shared),
                               quantity(waits_ns[QUEUE_SHARED] / packets[QUEUE_SHARED], "ns"));

    exhibit_chart(result, CP_SCHEDULER, egress_draw_delays(transits, result), NOWHERE);
    exhibit_seen(result, CP_SCHEDULER,
                 counts.apart
                     ? textf("%s, and at the same time those of %u other%s waited %s.", shared,
                             counts.apart, plural(counts.apart),
                             quantity(fmax(waits_ns[QUEUE_APART] / packets[QUEUE_APART], 0), "ns"))
                     : textf("%s, all alike.", shared));
    exhibit_chart(result, CP_RATE, egress_draw_rates(transits, result), ON_Y(1));
    exhibit_seen(
        result, CP_RATE,
        textf("A queue of up to %s stood behind it.", quantity(egress->peak_bytes, "bytes")));
}

static int scheduler_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct egress egress = egress_trace(state, result);
    struct sender_counts counts = count_senders(trial, &egress);

    report(result, state, &egress, counts);
    if (egress.formed)
        exhibit(state, &egress, counts, result);
    egress_observe_paths(&egress, result);
    egress_draw_depths(state, result);
    return 0;
}

const struct measure measure_scheduler = TRANSITS_MEASURE("scheduler", scheduler_end);
