/* Whether a sender slows down with no CNP, NAK or pause on the wire, which DCQCN never does. */
#include "analyzer/measures/rp/cnp_response.h"

#define PARTS 8U /* of a QP's time: the first two are its baseline */
#define PART_PACKETS_MIN 32.0
#define STEADY_SHARE 0.85
#define SLOWED_SHARE 0.7

enum pace {
    PACE_UNCLEAR,
    PACE_STEADY,
    PACE_SLOWED
};

struct rate_trend {
    enum pace pace;
    double early_bps, late_bps;
};

/* A stall of the host is one slow part; a controller's answer to the stimulus lasts. */
static struct rate_trend trend_of(const struct timeline *timeline, double stop_ns)
{
    double from_ns = timeline_first_ns(timeline), part_ns = (stop_ns - from_ns) / PARTS;
    double rates_bps[PARTS], late_most_bps = 0;
    struct rate_trend trend = { PACE_UNCLEAR, 0, 0 };

    for (unsigned i = 0; i < PARTS; i++) {
        rates_bps[i] =
            timeline_rate_bps(timeline, from_ns + i * part_ns, from_ns + (i + 1) * part_ns);
        if (i >= PARTS / 2) {
            late_most_bps = fmax(late_most_bps, rates_bps[i]);
            trend.late_bps += rates_bps[i] * 2 / PARTS;
        }
    }
    trend.early_bps = (rates_bps[0] + rates_bps[1]) / 2;
    if (!(trend.early_bps * part_ns / 1e9 >= PART_PACKETS_MIN * timeline_packet_bits(timeline)))
        return trend;
    if (trend.late_bps >= STEADY_SHARE * trend.early_bps)
        trend.pace = PACE_STEADY;
    else if (late_most_bps < SLOWED_SHARE * fmin(rates_bps[0], rates_bps[1]))
        trend.pace = PACE_SLOWED;
    return trend;
}

/* A QP that the tester gave no reason to slow down, and that had the link to itself or to spare. */
static bool is_unprovoked(const struct timeline *timeline, const struct timelines *timelines,
                          const struct plan *plan)
{
    if (!timeline->departures.count || plan->phase_count)
        return false;
    TIMELINES_FOREACH (other, timelines)
        if (other->cnps.count || other->refused ||
            (other->departures.count &&
             other->group->conf.start_ns > timeline->group->conf.start_ns))
            return false;
    return true;
}

/* Whether the messages that it had posted could cover the rules' delay at its earlier rate. */
static bool had_enough_posted(const struct timeline *timeline, const struct plan *plan,
                              double rate_bps)
{
    const struct flow_conf *conf = &timeline->group->conf;
    double delay_ns = 0;

    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count;
         rule++) {
        if (rule->action != ACTION_DELAY)
            return false;
        delay_ns += (double)rule->delay_ns;
    }
    return 8.0 * conf->depth * conf->message_bytes >= 2 * rate_bps * delay_ns / 1e9;
}

static int unprovoked_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct timelines *timelines = state;
    struct topic topic = { "rp.slows_without_cnp", "", "the sender slows with no CNP", NULL };
    struct rate_trend steady = { PACE_UNCLEAR, 0, 0 };

    timelines_warn_if_cut(timelines, result);
    TIMELINES_FOREACH (timeline, timelines) {
        struct rate_trend trend;

        if (!is_unprovoked(timeline, timelines, trial->plan))
            continue;
        trend = trend_of(timeline, timeline_stop_ns(timeline, timelines));
        topic.device = timeline_device(timeline, trial);
        if (trend.pace == PACE_STEADY)
            steady = trend;
        if (trend.pace != PACE_SLOWED || !had_enough_posted(timeline, trial->plan, trend.early_bps))
            continue;
        result_flag(result, topic, true);
        sender_report_not_dcqcn(
            result, RP_DCQCN, topic.device, "slows down with no CNP on the wire, unlike DCQCN",
            textf("A QP fell from %s to %s and stayed there, with no CNP, NAK or pause.",
                  quantity(trend.early_bps, "bit/s"), quantity(trend.late_bps, "bit/s")));
        return 0;
    }
    if (steady.pace != PACE_STEADY) {
        result_undetermined(result, topic, "no QP ran long, evenly and undisturbed enough to tell");
        return 0;
    }
    result_rests_on(result, INVARIANTS_MEAN_RATE);
    result_flag(result, topic, false);
    result_headline(result, textf("with no CNP, the sender NIC keeps its rate of %s",
                                  quantity(steady.late_bps, "bit/s")));
    return 0;
}

const struct measure measure_unprovoked =
    TIMELINES_MEASURE("unprovoked", INVARIANTS_SLOWDOWN, unprovoked_end);
