/* The patterns that show before a request reaches the NIC. */
#include "analyzer/measures/host/patterns.h"

#define POST_GROWTH_DOUBTFUL 2
#define BACKLOG_REQUESTS 4 /* of each worker */
#define KEPT_UP 0.9
#define SATURATED 0.8
#define SHORT_OF_OFFERED 0.5
#define BATCH_GROWTH 4

static const struct worker_group *with_most_workers(const struct worker_group *all,
                                                    const struct worker_group *group)
{
    const struct worker_group *most = group;

    EACH (other, all)
        if (differ_only_in(group, other, VARY_WORKERS) && other->conf.workers > most->conf.workers)
            most = other;
    return most;
}

struct pattern_match match_contention(const struct worker_group *all,
                                      const struct worker_group *group)
{
    const struct worker_group *many = with_most_workers(all, group);
    struct estimate before = layer_percentile(&group->layers[LAYER_POST], 0.5);
    struct estimate after = layer_percentile(&many->layers[LAYER_POST], 0.5);
    /* A call may take longer for carrying more. */
    double load =
        fmax(layer_mean(&many->layers[LAYER_BATCH]) / layer_mean(&group->layers[LAYER_BATCH]), 1);

    if (many == group)
        return NO_TEST;
    if (min_u64(group->completed, many->completed) < PATTERN_REQUESTS_MIN)
        return TOO_FEW_REQUESTS;
    if (after.low < POST_GROWTH_DOUBTFUL * load * before.high ||
        after.low - before.high < PATTERN_POST_GROWTH_MIN_NS)
        return RULED_OUT;
    if (after.low < PATTERN_POST_GROWTH * load * before.high)
        return IN_DOUBT("the post call doubles as workers are added, but does not triple; "
                        "repeat with more workers");
    return (struct pattern_match){
        .outcome = MATCH_SHOWN,
        .layer = LAYER_POST,
        .summary =
            textf("has workers that contend: the post call grows from %s to %s with %u of them",
                  quantity(before.value, "ns"), quantity(after.value, "ns"), many->conf.workers),
        .evidence =
            textf("The median post call takes %s with %u worker%s, and %s with %u on "
                  "%u QP%s. Throughput goes from %s to %s.",
                  quantity(before.value, "ns"), group->conf.workers, plural(group->conf.workers),
                  quantity(after.value, "ns"), many->conf.workers, many->conf.qps,
                  plural(many->conf.qps), throughput_text(group), throughput_text(many)),
        .remedy =
            many->conf.qps < many->conf.workers
                ? "Repeat with a QP for each worker, by raising flows.qps."
                : "Repeat with a core for each thread, all on the NIC's NUMA node. If the "
                  "growth stays, profile the post call for a lock or a doorbell that QPs share.",
    };
}

static bool queue_dominates(const struct worker_group *group)
{
    double wait_ns = layer_median(&group->layers[LAYER_QUEUE]);

    /* A thread that is slow to wake makes requests wait too, but it keeps up and is mostly idle. */
    return wait_ns > PATTERN_DOMINATES * layer_median(&group->layers[LAYER_TOTAL]) &&
           wait_ns * group->offered_rate > 1e9 * BACKLOG_REQUESTS * group->conf.workers &&
           ((double)group->posted < KEPT_UP * group->offered || group->busy_share > SATURATED);
}

static bool keeps_up(const struct worker_group *group)
{
    return group->completed >= PATTERN_REQUESTS_MIN && !queue_dominates(group) &&
           (double)group->posted >= KEPT_UP * group->offered;
}

/* The fewest workers, above the group's, that keep up with its load; 0 if none was seen to. */
static uint32_t workers_enough(const struct worker_group *all, const struct worker_group *group)
{
    uint32_t enough = 0;

    EACH (other, all)
        if (differ_only_in(group, other, VARY_WORKERS) && keeps_up(other) &&
            other->conf.workers > group->conf.workers && (!enough || other->conf.workers < enough))
            enough = other->conf.workers;
    return enough;
}

static struct pattern_match backlog(const struct worker_group *group, const char *cause,
                                    const char *remedy)
{
    const char *wait = layer_median_text(&group->layers[LAYER_QUEUE]);

    return (struct pattern_match){
        .outcome = MATCH_SHOWN,
        .layer = LAYER_QUEUE,
        .summary = textf("keeps requests queued for %s: %s", wait, cause),
        .evidence = textf(
            "Queue wait is %s of a median total of %s. Of %s offered, %u worker%s completed %s, "
            "and spent %.0f%% of the time in post calls.",
            wait, layer_median_text(&group->layers[LAYER_TOTAL]), offered_text(group),
            group->conf.workers, plural(group->conf.workers), throughput_text(group),
            100 * group->busy_share),
        .remedy = remedy,
    };
}

/* Requests that wait for room on their QP wait for whatever delays its completions. */
static struct pattern_match held_backlog(const struct worker_group *all,
                                         const struct worker_group *group)
{
    if (group->offered_rate > group->link_rate && group->rate.value > SATURATED * group->link_rate)
        return backlog(group, "the offered load is above what the link can carry",
                       "Repeat with flows.rate below 100%.");
    if (group->wire_doubt)
        return IN_DOUBT(group->wire_doubt);
    if (match_completion(all, group).outcome == MATCH_SHOWN)
        return NO_TEST;
    return backlog(
        group,
        textf("the offered load is above what can be posted at a depth of %u", group->conf.depth),
        "Repeat with a higher flows.depth or more flows.qps, or a lower flows.rate.");
}

struct pattern_match match_queue_wait(const struct worker_group *all,
                                      const struct worker_group *group)
{
    uint32_t enough = workers_enough(all, group);

    if (!group->conf.open_loop || group->failed) /* a closed loop queues by its own choice */
        return NO_TEST;
    if (group->completed < PATTERN_REQUESTS_MIN)
        return TOO_FEW_REQUESTS;
    if (!queue_dominates(group))
        return RULED_OUT;
    if (2 * group->held > group->completed && group->busy_share < SATURATED)
        return held_backlog(all, group);
    if (enough)
        return backlog(group, textf("too few workers, since %u keep up", enough),
                       "Give the application that many submit threads, or run host/signalling to "
                       "see whether batches make the post call cheaper.");
    return backlog(group, "the offered load is above what its workers can post",
                   "Sweep flows.workers and flows.batch upwards at this load, and flows.rate "
                   "downwards to find what can be posted.");
}

/* The layer in which the group's throughput is decided. */
static enum layer_name limiting_layer(const struct worker_group *group)
{
    return group->busy_share > PATTERN_DOMINATES ? LAYER_POST : LAYER_COMPLETION;
}

/* Larger post calls count as more batching only where the time goes to the calls. */
static bool batches_more(const struct worker_group *other, const struct worker_group *group)
{
    return differ_only_in(group, other, VARY_BATCHING) &&
           (other->conf.signal_every >= BATCH_GROWTH * group->conf.signal_every ||
            (limiting_layer(group) == LAYER_POST &&
             layer_mean(&other->layers[LAYER_BATCH]) >= BATCH_GROWTH * group->conf.batch));
}

/* Whether its depth would allow twice the throughput, and no stall takes that away. */
static bool is_rate_bound(const struct worker_group *group)
{
    const struct layer *total = &group->layers[LAYER_TOTAL];
    double round_ns = fmax((double)group->layers[LAYER_COMPLETION].least,
                           layer_percentile(&group->layers[LAYER_WIRE], 0.9).high);

    return most_in_flight(group) * 1e9 > 2 * group->rate.value * round_ns &&
           (limiting_layer(group) == LAYER_POST ||
            layer_mean(total) < 2 * layer_percentile(total, 0.1).value);
}

static struct pattern_match futile_batching(const struct worker_group *group,
                                            const struct worker_group *best,
                                            const struct worker_group *largest)
{
    enum layer_name layer = limiting_layer(group);

    return (struct pattern_match){
        .outcome = MATCH_SHOWN,
        .layer = layer,
        .summary = textf("stays at %s however it batches: signalling is not the bottleneck",
                         throughput_text(best)),
        .evidence = textf(
            "Of %s allowed, it completes %s with batch %u and signal_every %u, and %s with %u "
            "and %u. Post calls take %.0f%% of the workers' time; the median of %s is %s.",
            offered_text(group), throughput_text(group), group->conf.batch,
            group->conf.signal_every, throughput_text(largest), largest->conf.batch,
            largest->conf.signal_every, 100 * group->busy_share,
            layer == LAYER_POST ? "one" : layer_names[layer].title,
            layer_median_text(&group->layers[layer])),
        .remedy = layer == LAYER_POST
                      ? "Each request is dear in itself: run host/workers to spread that cost, and "
                        "host/size to share it among more bytes."
                      : "Run host/size: a limit in bytes points to PCIe or memory, and one in "
                        "messages to the NIC.",
    };
}

struct pattern_match match_batching(const struct worker_group *all,
                                    const struct worker_group *group)
{
    const struct worker_group *best = group, *largest = NULL;

    EACH (other, all) {
        if (!differ_only_in(group, other, VARY_BATCHING))
            continue;
        if (other->conf.batch * other->conf.signal_every <
            group->conf.batch * group->conf.signal_every)
            return NO_TEST; /* the group that batches least is the one to judge */
        best = other->rate.value > best->rate.value ? other : best;
        largest = batches_more(other, group) ? other : largest;
    }
    if (!largest || group->failed)
        return NO_TEST;
    if (min_u64(group->completed, largest->completed) < PATTERN_REQUESTS_MIN)
        return TOO_FEW_REQUESTS;

    bool gains = best->rate.value > PATTERN_GAIN_MIN * group->rate.value;

    if (best->rate.value > SHORT_OF_OFFERED * fmin(group->offered_rate, group->link_rate) ||
        (gains && best->rate.low > group->rate.high))
        return RULED_OUT;
    if (!is_rate_bound(group))
        return NO_TEST;
    if (gains)
        return IN_DOUBT("the throughput is too unsteady to tell whether batches help; run "
                        "for longer");
    if (limiting_layer(group) != LAYER_POST && (group->wire_doubt || largest->wire_doubt))
        return IN_DOUBT(group->wire_doubt ? group->wire_doubt : largest->wire_doubt);
    return futile_batching(group, best, largest);
}
