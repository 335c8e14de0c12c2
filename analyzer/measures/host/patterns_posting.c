/* The patterns that show before a request reaches the NIC. */
#include <math.h>

#include "analyzer/measures/host/patterns.h"

#define POST_GROWTH 3
#define POST_GROWTH_DOUBTFUL 2
#define POST_GROWTH_MIN_NS 250 /* a cache line that moves between cores costs less */
#define BACKLOG_REQUESTS 4     /* of each worker */
#define KEPT_UP 0.9
#define SATURATED 0.8
#define SHORT_OF_OFFERED 0.5
#define BATCH_GROWTH 4
#define GAIN_MIN 1.2

static const struct team *with_most_workers(const struct teams *teams, const struct team *team)
{
    const struct team *most = team;

    for (const struct team *other = teams->list; other < teams->list + teams->count; other++)
        if (teams_differ_only_in(team, other, KNOB_WORKERS) &&
            other->conf->workers > most->conf->workers)
            most = other;
    return most;
}

struct sighting sight_contention(const struct teams *teams, const struct team *team)
{
    const struct team *many = with_most_workers(teams, team);
    struct estimate before = layer_percentile(&team->layers[LAYER_POST], 0.5);
    struct estimate after = layer_percentile(&many->layers[LAYER_POST], 0.5);
    /* A call may take longer for carrying more. */
    double load =
        fmax(layer_mean(&many->layers[LAYER_BATCH]) / layer_mean(&team->layers[LAYER_BATCH]), 1);

    if (many == team)
        return SIGHTING_NONE;
    if (min_u64(team_completed(team), team_completed(many)) < PATTERN_REQUESTS_MIN)
        return SIGHTING_TOO_FEW;
    if (after.low < POST_GROWTH_DOUBTFUL * load * before.high ||
        after.low - before.high < POST_GROWTH_MIN_NS)
        return SIGHTING_CLEAR;
    if (after.low < POST_GROWTH * load * before.high)
        return SIGHTING_DOUBT("the post call doubles as workers are added, but does not triple; "
                              "repeat with more workers");
    return (struct sighting){
        .reading = READING_SHOWN,
        .layer = LAYER_POST,
        .summary = text_json(
            "has workers that contend: the post call grows from %s to %s with %u of them",
            pattern_time(before.value).text, pattern_time(after.value).text, many->conf->workers),
        .evidence = text_json("The median post call takes %s with %u worker%s, and %s with %u on "
                              "%u QP%s. Throughput goes from %s to %s.",
                              pattern_time(before.value).text, team->conf->workers,
                              plural(team->conf->workers), pattern_time(after.value).text,
                              many->conf->workers, many->conf->qps, plural(many->conf->qps),
                              pattern_rate(team, team_rate(team).value).text,
                              pattern_rate(many, team_rate(many).value).text),
        .next =
            many->conf->qps < many->conf->workers
                ? "Repeat with a QP for each worker, by raising flows.qps."
                : "Repeat with a core for each thread, all on the NIC's NUMA node. If the "
                  "growth stays, profile the post call for a lock or a doorbell that QPs share.",
    };
}

static bool queue_dominates(const struct team *team)
{
    double wait_ns = layer_median(&team->layers[LAYER_QUEUE]);

    /* A thread that is slow to wake makes requests wait too, but it keeps up and is mostly idle. */
    return wait_ns > PATTERN_DOMINATES * layer_median(&team->layers[LAYER_TOTAL]) &&
           wait_ns * team->offered_rate > 1e9 * BACKLOG_REQUESTS * team->conf->workers &&
           ((double)team->posted < KEPT_UP * team_offered(team) || team_busy(team) > SATURATED);
}

static bool keeps_up(const struct team *team)
{
    return team_completed(team) >= PATTERN_REQUESTS_MIN && !queue_dominates(team) &&
           (double)team->posted >= KEPT_UP * team_offered(team);
}

/* The fewest workers, above the team's, that keep up with its load; 0 if none was seen to. */
static uint32_t workers_enough(const struct teams *teams, const struct team *team)
{
    uint32_t enough = 0;

    for (const struct team *other = teams->list; other < teams->list + teams->count; other++)
        if (teams_differ_only_in(team, other, KNOB_WORKERS) && keeps_up(other) &&
            other->conf->workers > team->conf->workers &&
            (!enough || other->conf->workers < enough))
            enough = other->conf->workers;
    return enough;
}

/* Takes `cause`. */
static struct sighting backlog(const struct team *team, json_t *cause, const char *next)
{
    double wait_ns = layer_median(&team->layers[LAYER_QUEUE]);
    struct sighting sighting = {
        .reading = READING_SHOWN,
        .layer = LAYER_QUEUE,
        .summary = text_json("keeps requests queued for %s: %s", pattern_time(wait_ns).text,
                             json_string_value(cause)),
        .evidence = text_json(
            "Queue wait is %s of a median total of %s. Of %s offered, %u worker%s completed %s, "
            "and spent %.0f%% of the time in post calls.",
            pattern_time(wait_ns).text, pattern_time(layer_median(&team->layers[LAYER_TOTAL])).text,
            pattern_rate(team, team->offered_rate).text, team->conf->workers,
            plural(team->conf->workers), pattern_rate(team, team_rate(team).value).text,
            100 * team_busy(team)),
        .next = next,
    };

    json_decref(cause);
    return sighting;
}

/* Requests that wait for room on their QP wait for whatever delays its completions. */
static struct sighting held_backlog(const struct teams *teams, const struct team *team)
{
    struct sighting completion = sight_completion(teams, team);

    json_decref(completion.summary);
    json_decref(completion.evidence);
    if (team->offered_rate > team->link_rate && team_rate(team).value > SATURATED * team->link_rate)
        return backlog(team, json_string("the offered load is above what the link can carry"),
                       "Repeat with flows.rate below 100%.");
    if (team->obscured)
        return SIGHTING_DOUBT(team->obscured);
    if (completion.reading == READING_SHOWN)
        return SIGHTING_NONE;
    return backlog(team,
                   text_json("the offered load is above what can be posted at a depth of %u",
                             team->conf->depth),
                   "Repeat with a higher flows.depth or more flows.qps, or a lower flows.rate.");
}

struct sighting sight_queue_wait(const struct teams *teams, const struct team *team)
{
    uint32_t enough = workers_enough(teams, team);

    if (!team->conf->open_loop || team->failed) /* a closed loop queues by its own choice */
        return SIGHTING_NONE;
    if (team_completed(team) < PATTERN_REQUESTS_MIN)
        return SIGHTING_TOO_FEW;
    if (!queue_dominates(team))
        return SIGHTING_CLEAR;
    if (2 * team->held > team_completed(team) && team_busy(team) < SATURATED)
        return held_backlog(teams, team);
    if (enough)
        return backlog(team, text_json("too few workers, since %u keep up", enough),
                       "Give the application that many submit threads, or run host/signalling to "
                       "see whether batches make the post call cheaper.");
    return backlog(team, json_string("the offered load is above what its workers can post"),
                   "Sweep flows.workers and flows.batch upwards at this load, and flows.rate "
                   "downwards to find what can be posted.");
}

/* The layer in which the team's throughput is decided. */
static enum layer_name limiting_layer(const struct team *team)
{
    return team_busy(team) > PATTERN_DOMINATES ? LAYER_POST : LAYER_COMPLETION;
}

/* Fewer post calls say nothing of signalling, unless the time goes to the calls. */
static bool batches_more(const struct team *other, const struct team *team)
{
    return teams_differ_only_in(team, other, KNOB_BATCHING) &&
           (other->conf->signal_every >= BATCH_GROWTH * team->conf->signal_every ||
            (limiting_layer(team) == LAYER_POST &&
             layer_mean(&other->layers[LAYER_BATCH]) >= BATCH_GROWTH * team->conf->batch));
}

/* Whether its depth would allow twice the throughput, and no stall takes that away. */
static bool is_rate_bound(const struct team *team)
{
    const struct layer *total = &team->layers[LAYER_TOTAL];
    double places = (double)team->conf->depth * team->conf->qps;
    double round_ns = fmax((double)team->layers[LAYER_COMPLETION].least,
                           layer_percentile(&team->layers[LAYER_WIRE], 0.9).high);

    return places * 1e9 > 2 * team_rate(team).value * round_ns &&
           (limiting_layer(team) == LAYER_POST ||
            layer_mean(total) < 2 * layer_percentile(total, 0.1).value);
}

static struct sighting futile_batching(const struct team *team, const struct team *best,
                                       const struct team *largest)
{
    enum layer_name layer = limiting_layer(team);

    return (struct sighting){
        .reading = READING_SHOWN,
        .layer = layer,
        .summary = text_json("stays at %s however it batches: signalling is not the bottleneck",
                             pattern_rate(best, team_rate(best).value).text),
        .evidence = text_json(
            "Of %s allowed, it completes %s with batch %u and signal_every %u, and %s with %u "
            "and %u. Post calls take %.0f%% of the workers' time; the median of %s is %s.",
            pattern_rate(team, team->offered_rate).text,
            pattern_rate(team, team_rate(team).value).text, team->conf->batch,
            team->conf->signal_every, pattern_rate(largest, team_rate(largest).value).text,
            largest->conf->batch, largest->conf->signal_every, 100 * team_busy(team),
            layer == LAYER_POST ? "one" : layer_title(layer),
            pattern_time(layer_median(&team->layers[layer])).text),
        .next = layer == LAYER_POST
                    ? "Each request is dear in itself: run host/workers to spread that cost, and "
                      "host/size to share it among more bytes."
                    : "Run host/size: a limit in bytes points to PCIe or memory, and one in "
                      "messages to the NIC.",
    };
}

struct sighting sight_batching(const struct teams *teams, const struct team *team)
{
    const struct team *best = team, *largest = NULL;

    for (const struct team *other = teams->list; other < teams->list + teams->count; other++) {
        if (!teams_differ_only_in(team, other, KNOB_BATCHING))
            continue;
        if (other->conf->batch * other->conf->signal_every <
            team->conf->batch * team->conf->signal_every)
            return SIGHTING_NONE; /* that one is the base */
        best = team_rate(other).value > team_rate(best).value ? other : best;
        largest = batches_more(other, team) ? other : largest;
    }
    if (!largest || team->failed)
        return SIGHTING_NONE;
    if (min_u64(team_completed(team), team_completed(largest)) < PATTERN_REQUESTS_MIN)
        return SIGHTING_TOO_FEW;

    bool gains = team_rate(best).value > GAIN_MIN * team_rate(team).value;

    if (team_rate(best).value > SHORT_OF_OFFERED * fmin(team->offered_rate, team->link_rate) ||
        (gains && team_rate(best).low > team_rate(team).high))
        return SIGHTING_CLEAR;
    if (!is_rate_bound(team))
        return SIGHTING_NONE;
    if (gains)
        return SIGHTING_DOUBT("the throughput is too unsteady to tell whether batches help; run "
                              "for longer");
    if (limiting_layer(team) != LAYER_POST && (team->obscured || largest->obscured))
        return SIGHTING_DOUBT(team->obscured ? team->obscured : largest->obscured);
    return futile_batching(team, best, largest);
}
