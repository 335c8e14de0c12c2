/* The egress's rate, and whether all senders wait in one queue for it. */
#include "analyzer/measures/cp/egress.h"

#define LIGHT_SHARE 0.5 /* of the busiest QP's packets */
#define STEADY_WIDTH 0.15
#define SENDERS_MIN 3U /* two ports may well belong to one ingress group */

struct sender_queues {
    uint64_t sent;
    unsigned shared, apart; /* of its QPs */
};

/* Counts of senders. */
struct sender_counts {
    unsigned shared, apart;
    unsigned split; /* some of its QPs share the queue, and some do not */
    unsigned heavy; /* it shares; but with as much load, a queue of its own would look the same */
};

static struct sender_counts count_senders(const struct source_trial *trial,
                                          const struct queue_use *flows, uint32_t busiest)
{
    struct sender_queues senders[SCENARIO_SENDERS_MAX] = { 0 };
    struct sender_counts counts = { 0 };

    for (size_t i = 0; i < trial->flow_count; i++) {
        struct sender_queues *sender = &senders[trial->flows[i].sender % SCENARIO_SENDERS_MAX];

        sender->sent += flows[i].sent;
        sender->shared += flows[i].queue == QUEUE_SHARED;
        sender->apart += flows[i].queue == QUEUE_APART;
    }
    for (const struct sender_queues *sender = senders; sender < senders + ARRAY_SIZE(senders);
         sender++) {
        counts.split += sender->shared && sender->apart;
        counts.shared += sender->shared && !sender->apart;
        counts.apart += sender->apart && !sender->shared;
        counts.heavy +=
            sender->shared && (double)sender->sent > LIGHT_SHARE * (double)flows[busiest].sent;
    }
    return counts;
}

static const char *report_scheduler(struct result *result, struct topic scheduler,
                                    struct sender_counts counts)
{
    if (counts.apart) {
        result_choice(result, scheduler, "voq");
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

static void report(struct result *result, const struct egress *egress, struct sender_counts counts)
{
    struct topic rate = parameter_topic(CP_RATE, NULL),
                 scheduler = parameter_topic(CP_SCHEDULER, NULL);
    const char *several = "QPs of one sender waited in different queues, so there are several "
                          "paths; see cp/source-ports";
    const char *unsteady = "the egress kept no steady pace; check for other traffic on it, and "
                           "for stalls of the tester";

    if (!egress->formed) {
        result_undetermined(result, rate, EGRESS_NO_QUEUE);
        result_undetermined(result, scheduler, EGRESS_NO_QUEUE);
    } else if (egress->rate_bps.high - egress->rate_bps.low >
               STEADY_WIDTH * egress->rate_bps.value) {
        result_undetermined(result, rate, unsteady);
        result_undetermined(result, scheduler, unsteady);
    } else if (counts.split) {
        result_bound(result, rate, egress->rate_bps.low, NAN, several);
        result_undetermined(result, scheduler, several);
    } else {
        const char *how = report_scheduler(result, scheduler, counts);

        result_figure(result, rate, egress->rate_bps);
        result_headline(
            result, textf("the egress sends %s%s", quantity(egress->rate_bps.value, "bit/s"), how));
    }
}

static int scheduler_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct egress egress = egress_trace(state, result);
    uint32_t busiest;
    g_autofree struct queue_use *flows = shared_queue_find(state, &egress, &busiest);

    report(result, &egress, count_senders(trial, flows, busiest));
    egress_draw(state, result);
    return 0;
}

const struct measure measure_scheduler = TRANSITS_MEASURE("scheduler", scheduler_end);
