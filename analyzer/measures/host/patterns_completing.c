/* The patterns that show after the post. Each must first rule out the wire. */
#include "analyzer/measures/host/patterns.h"

#define EXCESS_OVER_WIRE 2
#define EXCESS_MIN_NS 5000 /* above what a sound NIC takes to cross PCIe three times */
#define LOSS_MIN 0.1
#define SLOW_OVER_MEDIAN 3
#define STALLS_MIN 3
#define PACE_MIN 0.25 /* of the offered load; in a slower loop, stalls cost too little to show */

static bool is_one_at_a_time(const struct worker_group *group)
{
    return most_in_flight(group) <= group->conf.workers;
}

/*
 * Where several requests of a worker are under way, one that is late holds up the rest. Only the
 * quickest then tell a slow completion from a long tail.
 */
static double usual_completion_ns(const struct worker_group *group)
{
    return layer_percentile(&group->signalled, is_one_at_a_time(group) ? 0.5 : 0.01).low;
}

/* Frequent stalls can hold up nearly all of a group's requests, but seldom those of every group. */
static bool ever_completes_within(const struct worker_group *all, const struct worker_group *group,
                                  double ns)
{
    return FIND(other, all,
                text_is(other->device, group->device) && other->conf.verb == group->conf.verb &&
                    other->conf.message_bytes >= group->conf.message_bytes &&
                    layer_count(&other->signalled) && (double)other->signalled.least < ns);
}

/* By Little's law: the link's time for all the requests that are under way at once. */
static double behind_others_ns(const struct worker_group *group)
{
    return group->rate.value / group->link_rate *
           (layer_mean(&group->layers[LAYER_POST]) + layer_mean(&group->layers[LAYER_COMPLETION]));
}

static struct pattern_match slow_completion(const struct worker_group *group)
{
    double usual_ns = usual_completion_ns(group), median_ns = layer_median(&group->signalled);
    bool held_up = median_ns > 2 * usual_ns; /* the median then tells of stalls or of a queue */

    return (struct pattern_match){
        .outcome = MATCH_SHOWN,
        .layer = LAYER_COMPLETION,
        .summary = textf("takes %s%s from post to completion while the wire takes %s: the NIC "
                         "or the polling is slow",
                         held_up ? "at least " : "", quantity(held_up ? usual_ns : median_ns, "ns"),
                         layer_median_text(&group->layers[LAYER_WIRE])),
        .evidence = textf(
            "In flows \"%s\", the medians are %s of queue wait, %s of post call and %s from post "
            "to completion. The wire's share of that is %s, with a round trip of %s, and no "
            "packet was marked, lost or refused.",
            group->name, layer_median_text(&group->layers[LAYER_QUEUE]),
            layer_median_text(&group->layers[LAYER_POST]),
            layer_median_text(&group->layers[LAYER_COMPLETION]),
            layer_median_text(&group->layers[LAYER_WIRE]), layer_median_text(&group->round_trips)),
        .remedy =
            "Repeat with the workers on idle cores of the NIC's NUMA node. If the delay stays, "
            "it is the NIC's: check its PCIe link, the IOMMU and CQ moderation.",
    };
}

struct pattern_match match_completion(const struct worker_group *all,
                                      const struct worker_group *group)
{
    double usual_ns = usual_completion_ns(group);
    double wire_ns = layer_percentile(&group->layers[LAYER_WIRE], 0.5).high;
    double excess_ns =
        usual_ns - wire_ns - (most_in_flight(group) > 1 ? behind_others_ns(group) : 0);
    double posted_ns = usual_ns + layer_median(&group->layers[LAYER_POST]);

    /* A thread that is posting cannot poll, and a link that is full delays everything. */
    if (group->failed || group->busy_share > PATTERN_DOMINATES ||
        group->rate.value > PATTERN_DOMINATES * group->link_rate)
        return NO_TEST;
    if (layer_count(&group->signalled) < PATTERN_REQUESTS_MIN)
        return group->completed < PATTERN_REQUESTS_MIN ? TOO_FEW_REQUESTS : NO_TEST;
    if (excess_ns < fmax(PATTERN_DOMINATES * posted_ns, EXCESS_MIN_NS))
        return RULED_OUT;
    if (group->wire_doubt)
        return IN_DOUBT(group->wire_doubt);
    if (!layer_count(&group->layers[LAYER_WIRE]))
        return IN_DOUBT("the emulator answered no request");
    if (excess_ns < EXCESS_OVER_WIRE * wire_ns)
        return IN_DOUBT("completion takes two to three times what the wire does, which "
                        "neither clears the host nor blames it; try a shorter path");
    if (!is_one_at_a_time(group) && ever_completes_within(all, group, wire_ns + excess_ns / 4))
        return IN_DOUBT("a few late completions may be holding up the rest; run host/depth "
                        "and host/tail");
    return slow_completion(group);
}

/* What the slow requests add to the mean. */
static double skew_ns(const struct layer *layer)
{
    return layer_mean(layer) - layer_median(layer);
}

static struct pattern_match long_tail(const struct worker_group *group,
                                      const struct worker_group *open, double loss)
{
    const struct layer *total = &group->layers[LAYER_TOTAL];
    enum layer_name layer = LAYER_QUEUE;

    for (enum layer_name name = LAYER_POST; name < LAYER_TOTAL; name++)
        layer = skew_ns(&group->layers[name]) > skew_ns(&group->layers[layer]) ? name : layer;
    return (struct pattern_match){
        .outcome = MATCH_SHOWN,
        .layer = layer,
        .summary = textf("has a long tail in %s, which costs a closed loop %.0f%% of its "
                         "throughput",
                         layer_names[layer].title, 100 * loss),
        .evidence = textf(
            "Of %s offered, the open loop completes %.0f%% and the closed loop %s. There a "
            "request's median is %s, its p99 %s and its maximum %s; the wire's maximum is %s.",
            offered_text(group), fmin(100 * (double)open->completed / open->offered, 100),
            throughput_text(group), layer_median_text(total),
            quantity(layer_percentile(total, 0.99).value, "ns"),
            quantity((double)total->most, "ns"),
            quantity(layer_percentile(&group->layers[LAYER_WIRE], 1).high, "ns")),
        .remedy =
            "Repeat with the workers on isolated cores, and look for what interrupts them: the "
            "scheduler, interrupts or page faults. A higher depth hides the loss, not the tail.",
    };
}

struct pattern_match match_tail(const struct worker_group *all, const struct worker_group *group)
{
    const struct worker_group *open =
        FIND(other, all, other->conf.open_loop && differ_only_in(group, other, VARY_LOOP));
    const struct layer *total = &group->layers[LAYER_TOTAL];

    if (!open || group->conf.open_loop || group->failed)
        return NO_TEST;
    if (min_u64(group->completed, open->completed) < PATTERN_REQUESTS_MIN)
        return TOO_FEW_REQUESTS;

    /* What it would complete if every request took the median: a long path is no tail. */
    double possible = fmin(group->offered_rate, most_in_flight(group) * 1e9 / layer_median(total));
    double loss = 1 - group->rate.value / possible;
    double stalled = skew_ns(total) * group->rate.value / 1e9 / most_in_flight(group);
    double slow = (double)layer_count_above(total, SLOW_OVER_MEDIAN * layer_median(total));

    if ((double)open->completed < (1 - LOSS_MIN) * open->offered)
        return NO_TEST; /* both loops lose */
    if (loss < LOSS_MIN || stalled < loss / 2 || slow == 0)
        return possible < PACE_MIN * group->offered_rate ? NO_TEST : RULED_OUT;
    if (group->wire_doubt)
        return IN_DOUBT(group->wire_doubt);
    /* Probes are spread evenly over time, so they meet a path's stalls as often as those last. */
    if (fmax(skew_ns(&group->layers[LAYER_WIRE]), skew_ns(&group->round_trips)) >
        skew_ns(total) / 4)
        return IN_DOUBT("the wire or the emulator has a long tail of its own");
    if (slow <= (STALLS_MIN - 1) * most_in_flight(group))
        return IN_DOUBT("the closed loop stalled only once or twice; run for longer");
    return long_tail(group, open, loss);
}
