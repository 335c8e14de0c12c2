/* How a sender NIC divides its link between two classes, and whether one may use all of it. */
#include "analyzer/measures/rp/cnp_response.h"

#define PACKETS_MIN 256.0
#define QUARTERS 4U
#define HELD_BACK_SHARE 0.8
#define BURST_MESSAGE_PACKETS 16U /* in shorter messages, the gaps between them hide their pace */
#define ROUND_TRIP_MAX_NS 1e6     /* beyond that of any data centre */

static double group_bps(const struct timelines *timelines, const struct plan_group *group,
                        double from_ns, double until_ns)
{
    double rate_bps = 0;

    for (uint32_t i = 0; i < group->flow_count; i++)
        rate_bps += timeline_rate_bps(&timelines->flows[group->first_flow + i], from_ns, until_ns);
    return rate_bps;
}

/* A QP that sends all it can, in another class of the same NIC, from a later time. */
static const struct timeline *find_rival(const struct timeline *first,
                                         const struct timelines *timelines, const struct plan *plan)
{
    const struct flow_conf *own = &first->group->conf;

    TIMELINES_FOREACH (other, timelines)
        if (other->departures.count && other->group->rate_bps >= plan->link_bps &&
            other->group->conf.first_sender == own->first_sender &&
            other->group->conf.dscp / 8 != own->dscp / 8 &&
            other->group->conf.start_ns > own->start_ns &&
            other->group->conf.start_ns < own->stop_ns)
            return other;
    return NULL;
}

/* A QP that waits for its ACKs still sends each message at full speed, and soon runs dry. */
static bool may_hold_itself_back(const struct timeline *first, const struct plan *plan,
                                 double alone_bps, double together_bps, double joined_ns)
{
    const struct plan_group *group = first->group;
    double posted_bits = 8.0 * group->conf.depth * group->conf.message_bytes * group->flow_count;
    double burst_bps =
        timeline_burst_bps(first, (timeline_first_ns(first) + joined_ns) / 2, joined_ns);
    bool paced = group->message_packets >= BURST_MESSAGE_PACKETS &&
                 burst_bps * group->flow_count < HELD_BACK_SHARE * together_bps;

    if (plan->rule_count || plan->phase_count || first->refused)
        return true;
    return !paced && posted_bits * 1e9 / alone_bps < ROUND_TRIP_MAX_NS;
}

static void report_idle_use(double alone_bps, double together_bps, const struct timeline *first,
                            double joined_ns, struct result *result)
{
    struct topic topic = timeline_topic(first, RP_USES_IDLE_BANDWIDTH, result);
    bool uses = alone_bps >= HELD_BACK_SHARE * together_bps;

    if (!uses &&
        may_hold_itself_back(first, result->trial->plan, alone_bps, together_bps, joined_ns)) {
        result_undetermined(result, topic,
                            "the class left the link idle, but its own load may be why; raise "
                            "flows.depth, and use no rules or phases");
        return;
    }
    result_flag(result, topic, uses);
    if (!uses)
        result_finding(
            result,
            check_finding(RP_USES_IDLE_BANDWIDTH, topic.device,
                          textf("DSCP %u alone sent %s, while two classes together sent %s.",
                                first->group->conf.dscp, quantity(alone_bps, "bit/s"),
                                quantity(together_bps, "bit/s"))));
}

/* Returns false if either time was too short. Each begins once the change has settled. */
static bool report(const struct timelines *timelines, const struct timeline *first,
                   const struct timeline *rival, struct result *result)
{
    double began_ns = timeline_first_ns(first), joined_ns = timeline_first_ns(rival);
    double until_ns = fmin(timeline_stop_ns(first, timelines), timeline_stop_ns(rival, timelines));
    double part_ns = (until_ns - joined_ns) / (QUARTERS + 1), together_bps = 0;
    double alone_bps = group_bps(timelines, first->group, (began_ns + joined_ns) / 2, joined_ns);
    double packets = alone_bps * fmin(joined_ns - began_ns, until_ns - joined_ns) / 1e9 /
                     timeline_packet_bits(first);
    struct running share = { 0 };

    if (!(packets >= PACKETS_MIN))
        return false;
    for (unsigned i = 1; i <= QUARTERS; i++) {
        double from_ns = joined_ns + i * part_ns;
        double own_bps = group_bps(timelines, first->group, from_ns, from_ns + part_ns);
        double both_bps = own_bps + group_bps(timelines, rival->group, from_ns, from_ns + part_ns);

        running_add(&share, own_bps / both_bps);
        together_bps += both_bps / QUARTERS;
    }
    result_figure(result,
                  (struct topic){ "rp.class_share", "", "the first class's share when two compete",
                                  timeline_device(first, result->trial) },
                  estimate_around(share.mean, running_margin(&share) + 1 / packets));
    report_idle_use(alone_bps, together_bps, first, joined_ns, result);
    result_headline(result, textf("DSCP %u gets %.1f%% of the sender NIC beside DSCP %u, and %s "
                                  "alone",
                                  first->group->conf.dscp, 100 * share.mean,
                                  rival->group->conf.dscp, quantity(alone_bps, "bit/s")));
    return true;
}

static int ets_shares_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct timelines *timelines = state;

    timelines_warn_if_cut(timelines, result);
    TIMELINES_FOREACH (first, timelines) {
        const struct timeline *rival;

        if (first->departures.count && first->group->rate_bps >= trial->plan->link_bps &&
            (rival = find_rival(first, timelines, trial->plan)) &&
            report(timelines, first, rival, result))
            return 0;
    }
    result_undetermined(result, (struct topic){ "rp.class_share", "", NULL, NULL },
                        "no class sent at full load for long enough, first alone and then "
                        "beside another");
    return 0;
}

const struct measure measure_ets_shares =
    TIMELINES_MEASURE("ets_shares", INVARIANTS_SLOWDOWN | INVARIANT_LINK_RATE, ets_shares_end);
