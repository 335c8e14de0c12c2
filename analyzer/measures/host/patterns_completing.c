/* The patterns that show after the post. Each must first rule out the wire. */
#include <math.h>

#include "analyzer/measures/host/patterns.h"

#define EXCESS_OVER_WIRE 2
#define EXCESS_MIN_NS 5000 /* above what a sound NIC takes to cross PCIe three times */
#define LOSS_MIN 0.1
#define SLOW_OVER_MEDIAN 3
#define STALLS_MIN 3
#define PACE_MIN 0.25 /* of the offered load; in a slower loop, stalls cost too little to show */

static double places_of(const struct team *team)
{
    return (double)team->conf->depth * team->conf->qps;
}

static bool is_one_at_a_time(const struct team *team)
{
    return places_of(team) <= team->conf->workers;
}

/*
 * Where several requests of a worker are under way, one that is late holds up the rest. Only the
 * quickest then tell a slow completion from a long tail.
 */
static double usual_completion_ns(const struct team *team)
{
    return layer_percentile(&team->signalled, is_one_at_a_time(team) ? 0.5 : 0.01).low;
}

/* Frequent stalls can hold up nearly all of a team's requests, but seldom those of every team. */
static bool ever_completes_within(const struct teams *teams, const struct team *team, double ns)
{
    for (const struct team *other = teams->list; other < teams->list + teams->count; other++)
        if (!strcmp(other->device.text, team->device.text) &&
            other->conf->verb == team->conf->verb &&
            other->conf->message_bytes >= team->conf->message_bytes &&
            layer_count(&other->signalled) && (double)other->signalled.least < ns)
            return true;
    return false;
}

/* By Little's law: the link's time for all the requests that are under way at once. */
static double behind_others_ns(const struct team *team)
{
    return team_rate(team).value / team->link_rate *
           (layer_mean(&team->layers[LAYER_POST]) + layer_mean(&team->layers[LAYER_COMPLETION]));
}

static struct sighting slow_completion(const struct team *team)
{
    double usual_ns = usual_completion_ns(team), median_ns = layer_median(&team->signalled);
    bool held_up = median_ns > 2 * usual_ns; /* the median then tells of stalls or of a queue */

    return (struct sighting){
        .reading = READING_SHOWN,
        .layer = LAYER_COMPLETION,
        .summary =
            text_json("takes %s%s from post to completion while the wire takes %s: the NIC "
                      "or the polling is slow",
                      held_up ? "at least " : "", pattern_time(held_up ? usual_ns : median_ns).text,
                      pattern_time(layer_median(&team->layers[LAYER_WIRE])).text),
        .evidence = text_json(
            "In flows \"%s\", the medians are %s of queue wait, %s of post call and %s from post "
            "to completion. The wire's share of that is %s, with a round trip of %s, and no "
            "packet was marked, lost or refused.",
            team->name.text, pattern_time(layer_median(&team->layers[LAYER_QUEUE])).text,
            pattern_time(layer_median(&team->layers[LAYER_POST])).text,
            pattern_time(layer_median(&team->layers[LAYER_COMPLETION])).text,
            pattern_time(layer_median(&team->layers[LAYER_WIRE])).text,
            pattern_time(layer_median(&team->round_trips)).text),
        .next = "Repeat with the workers on idle cores of the NIC's NUMA node. If the delay stays, "
                "it is the NIC's: check its PCIe link, the IOMMU and CQ moderation.",
    };
}

struct sighting sight_completion(const struct teams *teams, const struct team *team)
{
    double usual_ns = usual_completion_ns(team);
    double wire_ns = layer_percentile(&team->layers[LAYER_WIRE], 0.5).high;
    double excess_ns = usual_ns - wire_ns - (places_of(team) > 1 ? behind_others_ns(team) : 0);
    double posted_ns = usual_ns + layer_median(&team->layers[LAYER_POST]);

    /* A thread that is posting cannot poll, and a link that is full delays everything. */
    if (team->failed || team_busy(team) > PATTERN_DOMINATES ||
        team_rate(team).value > PATTERN_DOMINATES * team->link_rate)
        return SIGHTING_NONE;
    if (layer_count(&team->signalled) < PATTERN_REQUESTS_MIN)
        return team_completed(team) < PATTERN_REQUESTS_MIN ? SIGHTING_TOO_FEW : SIGHTING_NONE;
    if (excess_ns < fmax(PATTERN_DOMINATES * posted_ns, EXCESS_MIN_NS))
        return SIGHTING_CLEAR;
    if (team->obscured)
        return SIGHTING_DOUBT(team->obscured);
    if (!layer_count(&team->layers[LAYER_WIRE]))
        return SIGHTING_DOUBT("the emulator answered no request");
    if (excess_ns < EXCESS_OVER_WIRE * wire_ns)
        return SIGHTING_DOUBT("completion takes two to three times what the wire does, which "
                              "neither clears the host nor blames it; try a shorter path");
    if (!is_one_at_a_time(team) && ever_completes_within(teams, team, wire_ns + excess_ns / 4))
        return SIGHTING_DOUBT("a few late completions may be holding up the rest; run host/depth "
                              "and host/tail");
    return slow_completion(team);
}

static const struct team *open_twin(const struct teams *teams, const struct team *team)
{
    for (const struct team *other = teams->list; other < teams->list + teams->count; other++)
        if (!team->conf->open_loop && other->conf->open_loop &&
            teams_differ_only_in(team, other, KNOB_LOOP))
            return other;
    return NULL;
}

/* What the slow requests add to the mean. */
static double skew_ns(const struct layer *layer)
{
    return layer_mean(layer) - layer_median(layer);
}

static struct sighting long_tail(const struct team *team, const struct team *open, double loss)
{
    const struct layer *total = &team->layers[LAYER_TOTAL];
    enum layer_name layer = LAYER_QUEUE;

    for (enum layer_name name = LAYER_POST; name < LAYER_TOTAL; name++)
        layer = skew_ns(&team->layers[name]) > skew_ns(&team->layers[layer]) ? name : layer;
    return (struct sighting){
        .reading = READING_SHOWN,
        .layer = layer,
        .summary = text_json("has a long tail in %s, which costs a closed loop %.0f%% of its "
                             "throughput",
                             layer_title(layer), 100 * loss),
        .evidence = text_json(
            "Of %s offered, the open loop completes %.0f%% and the closed loop %s. There a "
            "request's median is %s, its p99 %s and its maximum %s; the wire's maximum is %s.",
            pattern_rate(team, team->offered_rate).text,
            fmin(100 * (double)team_completed(open) / team_offered(open), 100),
            pattern_rate(team, team_rate(team).value).text, pattern_time(layer_median(total)).text,
            pattern_time(layer_percentile(total, 0.99).value).text,
            pattern_time((double)total->most).text,
            pattern_time(layer_percentile(&team->layers[LAYER_WIRE], 1).high).text),
        .next =
            "Repeat with the workers on isolated cores, and look for what interrupts them: the "
            "scheduler, interrupts or page faults. A higher depth hides the loss, not the tail.",
    };
}

struct sighting sight_tail(const struct teams *teams, const struct team *team)
{
    const struct team *open = open_twin(teams, team);
    const struct layer *total = &team->layers[LAYER_TOTAL];

    if (!open || team->failed)
        return SIGHTING_NONE;
    if (min_u64(team_completed(team), team_completed(open)) < PATTERN_REQUESTS_MIN)
        return SIGHTING_TOO_FEW;

    /* What it would complete if every request took the median: a long path is no tail. */
    double possible = fmin(team->offered_rate, places_of(team) * 1e9 / layer_median(total));
    double loss = 1 - team_rate(team).value / possible;
    double stalled = skew_ns(total) * team_rate(team).value / 1e9 / places_of(team);
    double slow = (double)layer_count_above(total, SLOW_OVER_MEDIAN * layer_median(total));

    if ((double)team_completed(open) < (1 - LOSS_MIN) * team_offered(open))
        return SIGHTING_NONE; /* both loops lose */
    if (loss < LOSS_MIN || stalled < loss / 2 || slow == 0)
        return possible < PACE_MIN * team->offered_rate ? SIGHTING_NONE : SIGHTING_CLEAR;
    if (team->obscured)
        return SIGHTING_DOUBT(team->obscured);
    /* Probes are spread evenly over time, so they meet a path's stalls as often as those last. */
    if (fmax(skew_ns(&team->layers[LAYER_WIRE]), skew_ns(&team->round_trips)) > skew_ns(total) / 4)
        return SIGHTING_DOUBT("the wire or the emulator has a long tail of its own");
    if (slow <= (STALLS_MIN - 1) * places_of(team))
        return SIGHTING_DOUBT("the closed loop stalled only once or twice; run for longer");
    return long_tail(team, open, loss);
}
