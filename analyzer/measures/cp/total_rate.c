/* The rate of several paths together, from one QP on each. */
#include "analyzer/measures/cp/egress.h"

#define SKIPPED_SHARE 0.2 /* of a QP's packets, at each end */
#define PACKETS_MIN 64U
#define HELD_UP 0.95 /* of the rate at which a QP sent */
#define RATE_ERROR 0.01
#define FILLS_LINK 0.97

/* The middle part of a QP's packets. */
struct stretch {
    uint64_t seen;
    double bytes;
    int64_t first_sent_ns, sent_ns, first_ns, arrived_ns;
};

static void find_stretches(const struct transits *transits, const struct egress *egress,
                           struct stretch *stretches)
{
    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit_arrival arrival = transits_arrival(transits, i);
        struct transit packet = transits_sent(transits, arrival.packet);
        struct stretch *own = &stretches[packet.flow];
        double place = (double)own->seen++ / (double)egress->flows[packet.flow].sent;

        if (place < SKIPPED_SHARE) {
            own->first_sent_ns = packet.sent_ns;
            own->first_ns = arrival.time_ns;
        } else if (place < 1 - SKIPPED_SHARE) {
            own->bytes += packet.wire_bytes;
            own->sent_ns = packet.sent_ns - own->first_sent_ns;
            own->arrived_ns = arrival.time_ns - own->first_ns;
        }
    }
}

/* Only its source port holds a QP to the path that it stands for. */
static bool pins_each_qp(const struct plan *plan)
{
    for (const struct plan_group *g = plan->groups; g < plan->groups + plan->group_count; g++)
        if (!g->conf.crowd && (!g->conf.src_port || (g->flow_count > 1 && !g->conf.src_port_step)))
            return false;
    return true;
}

static int total_rate_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct transits *transits = state;
    struct stretch *stretches = TRIAL_ARRAY(struct stretch, transits->flow_count);
    struct topic topic = parameter_topic(CP_RATE, NULL);
    double link_bps = (double)trial->plan->link_bps, bps = 0, paths = 0, held_up = 0;
    struct egress egress = { 0 };
    struct running error = { 0 };

    if (!pins_each_qp(trial->plan)) {
        result_undetermined(result, topic,
                            "it takes one QP on each path, chosen by flows.src_port");
        return 0;
    }
    transits_settle(transits, trial, result);
    shared_queue_find(transits, trial, &egress);
    find_stretches(transits, &egress, stretches);
    for (const struct stretch *own = stretches; own < stretches + transits->flow_count; own++) {
        if (own->seen < PACKETS_MIN || own->arrived_ns <= 0)
            continue;
        paths++;
        held_up += (double)own->sent_ns < HELD_UP * (double)own->arrived_ns;
        bps += own->bytes * 8e9 / (double)own->arrived_ns;
        running_add(&error, egress.noise_ns / (double)own->arrived_ns);
    }

    struct estimate rate = estimate_around(round(bps), ceil(bps * (RATE_ERROR + error.mean / 2)));

    if (paths == 0) {
        result_undetermined(result, topic, "too few packets arrived");
        return 0;
    }
    result_figure(result, EGRESS_PATHS_TOPIC, estimate_around(paths, 0));
    if (held_up < paths)
        rate.high = fmax(rate.high, link_bps);
    if (held_up == paths || bps >= FILLS_LINK * link_bps)
        result_figure(result, topic, rate);
    else
        result_bound(result, topic, rate.low, rate.high, "the load did not fill every path");
    exhibit_chart(result, CP_RATE, egress_draw_rates(transits, result), ON_Y(1));
    exhibit_seen(result, CP_RATE,
                 textf("%.0f paths carried %s together.", paths, quantity(bps, "bit/s")));
    result_headline(result, textf("%.0f paths carry %s together", paths, quantity(bps, "bit/s")));
    return 0;
}

const struct measure measure_total_rate = TRANSITS_MEASURE_AS_TIMED("total_rate", total_rate_end);
