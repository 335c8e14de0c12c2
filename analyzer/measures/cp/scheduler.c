/* The egress's rate, and whether all senders wait in one queue for it. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analyzer/measures/cp/shared_queue.h"

#define LIGHT_SHARE 0.5 /* of the busiest QP's packets */
#define STEADY_WIDTH 0.15
#define SENDERS_MIN 3U /* two ports may well belong to one ingress group */

static const struct topic rate = { "cp.rate", "bit/s", NULL, NULL };
static const struct topic scheduler = { "cp.scheduler", "", NULL, NULL };

struct sender {
    uint64_t sent;
    unsigned shared, apart; /* of its QPs */
};

/* Counts of senders. */
struct census {
    unsigned shared, apart;
    unsigned split; /* some of its QPs share the queue, and some do not */
    unsigned heavy; /* it shares; but with as much load, a queue of its own would look the same */
};

static struct census take_census(const struct source_trial *trial, const struct companion *flows,
                                 uint32_t busiest)
{
    struct sender senders[SCENARIO_SENDERS_MAX] = { 0 };
    struct census census = { 0 };

    for (size_t i = 0; i < trial->flow_count; i++) {
        struct sender *sender = &senders[trial->flows[i].sender % SCENARIO_SENDERS_MAX];

        sender->sent += flows[i].sent;
        sender->shared += flows[i].company == COMPANY_SHARED;
        sender->apart += flows[i].company == COMPANY_APART;
    }
    for (const struct sender *sender = senders; sender < senders + ARRAY_SIZE(senders); sender++) {
        census.split += sender->shared && sender->apart;
        census.shared += sender->shared && !sender->apart;
        census.apart += sender->apart && !sender->shared;
        census.heavy +=
            sender->shared && (double)sender->sent > LIGHT_SHARE * (double)flows[busiest].sent;
    }
    return census;
}

static const char *report_scheduler(struct result *result, struct census census)
{
    if (census.apart) {
        result_choice(result, scheduler, "voq");
        return ", from separate queues for different senders";
    }
    if (census.shared >= SENDERS_MIN && census.heavy == 1) {
        result_choice(result, scheduler, "fifo");
        return ", from one queue for all senders";
    }
    result_undetermined(result, scheduler,
                        "no sender overtook another, but it takes one heavy and two "
                        "light senders, on three ports, to show a single queue");
    return "";
}

static void report(struct result *result, const struct egress *egress, struct census census)
{
    const char *several = "QPs of one sender waited in different queues, so there are several "
                          "paths; see cp/source-ports";
    const char *unsteady = "the egress kept no steady pace; check for other traffic on it, and "
                           "for stalls of the tester";

    if (!egress->formed) {
        result_undetermined(result, rate, taken_text(egress_no_queue()));
        result_undetermined(result, scheduler, taken_text(egress_no_queue()));
    } else if (egress->rate_bps.high - egress->rate_bps.low >
               STEADY_WIDTH * egress->rate_bps.value) {
        result_undetermined(result, rate, textf("%s", unsteady));
        result_undetermined(result, scheduler, textf("%s", unsteady));
    } else if (census.split) {
        result_bound(result, rate, egress->rate_bps.low, NAN, textf("%s", several));
        result_undetermined(result, scheduler, textf("%s", several));
    } else {
        const char *how = report_scheduler(result, census);

        result_figure(result, rate, egress->rate_bps);
        result_headline(
            result, textf("the egress sends %s%s", quantity(egress->rate_bps.value, "bit/s"), how));
    }
}

static int scheduler_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct companion *flows;
    struct egress egress;
    uint32_t busiest;

    if (egress_trace(state, trial, result, &egress) ||
        !(flows = company_find(state, &egress, &busiest)))
        return -ENOMEM;
    report(result, &egress, take_census(trial, flows, busiest));
    egress_draw(state, result);
    free(flows);
    return 0;
}

const struct measure measure_scheduler = PASSAGES_MEASURE("scheduler", scheduler_end);
