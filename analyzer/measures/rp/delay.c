#include "analyzer/measures/rp/delay.h"

#define BASELINE_PACKETS_MIN 64.0
#define STEADY_SHARE 0.85
#define SLOWED_SHARE 0.7
#define YIELDED_SHARE 0.5 /* of the most that it had under way */
#define FIXED_WINDOW_RATIO 1.6
#define PARTS 8U /* of the time of a QP that is not delayed */

#define EACH_DELAY(rule, plan, timeline)                                                           \
    for (const struct plan_rule *(rule) = (plan)->rules;                                           \
         (rule) < (plan)->rules + (plan)->rule_count; (rule)++)                                    \
        if ((rule)->action == ACTION_DELAY &&                                                      \
            plan_selects_group(plan, (rule)->group, (plan)->flows[(timeline)->flow].group))

double delay_at(const struct timeline *timeline, const struct plan *plan, double time_ns)
{
    double delay_ns = 0;

    EACH_DELAY (rule, plan, timeline)
        delay_ns += (double)rule->from_ns <= time_ns && time_ns < (double)rule->until_ns
                        ? (double)rule->delay_ns
                        : 0;
    return delay_ns;
}

double delay_next_change_ns(const struct timeline *timeline, const struct plan *plan,
                            double time_ns)
{
    double next_ns = INFINITY;

    EACH_DELAY (rule, plan, timeline)
        next_ns = (double)rule->from_ns > time_ns ? fmin(next_ns, (double)rule->from_ns) : next_ns;
    return next_ns;
}

/* A QP that the tester gave no other reason to slow down, and that no later one competed with. */
static bool is_unprovoked(const struct timeline *timeline, const struct timelines *timelines)
{
    const struct plan *plan = timelines->trial->plan;
    uint32_t group = plan->flows[timeline->flow].group;
    double stop_ns;

    if (timeline->cnps.count || timeline->refused || timeline->group->conf.depth == 1)
        return false;
    stop_ns = timeline_stop_ns(timeline, timelines);
    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count; rule++)
        if (rule->action != ACTION_DELAY && plan_selects_group(plan, rule->group, group))
            return false;
    for (const struct plan_phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++)
        if (plan_selects_group(plan, phase->group, group) &&
            !((double)phase->at_ns < delay_next_change_ns(timeline, plan, 0) &&
              isfinite(delay_next_change_ns(timeline, plan, 0))))
            return false;
    TIMELINES_FOREACH (other, timelines)
        if (other->departures.count && timeline_first_ns(other) < stop_ns &&
            (other->cnps.count || other->refused ||
             other->group->conf.start_ns > timeline->group->conf.start_ns))
            return false;
    return true;
}

/* The most that the tester held of the QP's packets, on average over two delays. */
static double most_held_bits(const struct timeline *timeline, const struct plan *plan,
                             double from_ns, double until_ns)
{
    double most_bits = 0, least_ns = (until_ns - from_ns) / 1024;

    while (from_ns < until_ns) {
        double delay_ns = delay_at(timeline, plan, from_ns), span_ns = fmax(2 * delay_ns, least_ns);

        most_bits = fmax(most_bits,
                         timeline_rate_bps(timeline, from_ns, from_ns + span_ns) * delay_ns / 1e9);
        from_ns += span_ns;
    }
    return most_bits;
}

static enum delay_response how_it_slowed(const struct delay_trend *trend, const struct plan *plan,
                                         double onset_ns, double stop_ns)
{
    const struct timeline *timeline = trend->timeline;
    double held_bits = trend->late_bps * trend->delay_ns / 1e9;
    double second_ns = fmin(delay_next_change_ns(timeline, plan, onset_ns), stop_ns);
    double first_bits = most_held_bits(timeline, plan, onset_ns, second_ns);
    const struct flow_conf *conf = &timeline->group->conf;

    if (trend->delay_ns == 0)
        return DELAY_SLOWS;
    if (held_bits < YIELDED_SHARE * most_held_bits(timeline, plan, onset_ns, stop_ns))
        return DELAY_YIELDS;
    /* With so little posted, the delay itself slows any sender. */
    if (8.0 * conf->depth * conf->message_bytes < 2 * trend->early_bps * trend->delay_ns / 1e9)
        return DELAY_UNCLEAR;
    return second_ns < stop_ns && held_bits < FIXED_WINDOW_RATIO * first_bits ? DELAY_WINDOW
                                                                              : DELAY_SLOWS;
}

/* A stall of the host is one slow part; a controller's answer to the stimulus lasts. */
static struct delay_trend trend_of(const struct timeline *timeline,
                                   const struct timelines *timelines)
{
    const struct plan *plan = timelines->trial->plan;
    double from_ns = timeline_first_ns(timeline), stop_ns = timeline_stop_ns(timeline, timelines);
    double onset_ns = delay_next_change_ns(timeline, plan, from_ns), part_ns, most_bps = 0;
    struct delay_trend trend = { timeline, .delay_ns = delay_at(timeline, plan, stop_ns - 1) };

    onset_ns = onset_ns < stop_ns ? onset_ns : from_ns + 2 * (stop_ns - from_ns) / PARTS;
    part_ns = (stop_ns - onset_ns) / PARTS;
    trend.early_bps =
        timeline_rate_bps(timeline,
                          plan->phase_count ? onset_ns - (onset_ns - from_ns) / (2 * PARTS)
                                            : (from_ns + onset_ns) / 2,
                          onset_ns);
    if (!(trend.early_bps * (onset_ns - from_ns) / 1e9 >=
          BASELINE_PACKETS_MIN * timeline_packet_bits(timeline)) ||
        part_ns < trend.delay_ns)
        return trend;
    trend.late_bps = timeline_rate_bps(timeline, stop_ns - 3 * part_ns, stop_ns);
    for (int i = 0; i < 3; i++)
        most_bps = fmax(most_bps, timeline_rate_bps(timeline, stop_ns - (i + 1) * part_ns,
                                                    stop_ns - i * part_ns));
    if (trend.late_bps >= STEADY_SHARE * trend.early_bps)
        trend.response = DELAY_IGNORED;
    else if (most_bps < SLOWED_SHARE * trend.early_bps)
        trend.response = how_it_slowed(&trend, plan, onset_ns, stop_ns);
    return trend;
}

struct delay_trend delay_trend(const struct timelines *timelines)
{
    struct delay_trend best = { 0 };

    TIMELINES_FOREACH (timeline, timelines) {
        if (!timeline->departures.count)
            continue;

        struct delay_trend trend = trend_of(timeline, timelines);

        /* In this order, since the second test goes through all QPs. */
        if (trend.response > best.response && is_unprovoked(timeline, timelines))
            best = trend;
    }
    return best;
}
