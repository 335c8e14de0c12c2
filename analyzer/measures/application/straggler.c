/* What holds a job back: requests that fail, a path that is slow, or a rank that is late. */
#include <inttypes.h>

#include "analyzer/measures/application/job.h"
#include "analyzer/stats/samples.h"
#include "common/util/array.h"

#define LIKE_MIN 3U /* pairs or ranks, of which the median is then a healthy one */
/* Of the median's rate. A link at half speed shows as a little more than half. */
#define SLOW_SHARE (2.0 / 3)
#define STALLED_FACTOR 10  /* times its usual time, without its two longest stalls */
#define EXCESS_MIN_NS 1e4  /* for each completion; a few more hops cost less */
#define MATTERS_SHARE 0.25 /* of a rank's time */
#define LATE_FACTOR 1.5

struct rated_pair {
    const struct job_pair *pair;
    uint32_t fan; /* the most pairs that share one of its NICs in its direction */
    double size_bytes, rate_bps, depth;
    double usual_bps; /* of its like pairs, if it is slow beside them; else 0 */
};

static int by_likeness(const void *a, const void *b)
{
    const struct rated_pair *x = a, *y = b;

    return x->fan != y->fan ? COMPARE(x->fan, y->fan) : COMPARE(x->size_bytes, y->size_bytes);
}

static int by_rate(const void *a, const void *b)
{
    const struct rated_pair *x = a, *y = b;

    return COMPARE(x->rate_bps, y->rate_bps);
}

/* Returns how many pairs completed enough to be rated. Traffic that is a trickle shares no link. */
static size_t rate_pairs(const struct job *job, struct rated_pair *rated)
{
    uint32_t *fans = g_malloc0_n(2 * (size_t)job->nodes->len + 1, sizeof(*fans));
    uint64_t most_bytes = 0;
    size_t count = 0;

    EACH_IN (struct job_pair, pair, job->pairs)
        most_bytes = max_u64(most_bytes, pair->bytes);
    EACH_IN (const struct job_pair, pair, job->pairs) {
        double busy_ns = job_pair_busy_ns(pair);

        fans[2 * (size_t)pair->from] += pair->bytes >= most_bytes / 100;
        fans[2 * (size_t)pair->to + 1] += pair->bytes >= most_bytes / 100;
        if (pair->service_ns.count > 1 && busy_ns > 0 && pair->done_bytes)
            rated[count++] = (struct rated_pair){
                .pair = pair,
                .size_bytes = (double)pair->done_bytes / (double)pair->done_requests,
                .rate_bps = (double)pair->done_bytes * 8e9 / busy_ns,
                .depth = pair->took_ns / busy_ns * (double)pair->done_requests /
                         (double)pair->service_ns.count,
            };
    }
    for (struct rated_pair *r = rated; r < rated + count; r++)
        r->fan = MAX(fans[2 * (size_t)r->pair->from], fans[2 * (size_t)r->pair->to + 1]);
    g_free(fans);
    return count;
}

/*
 * The innocent explanations: a stall or two, or scatter; a longer path; a rank that polls late, and
 * so only sees its completions late; and one that keeps less under way.
 */
static bool is_slow(const struct job *job, const struct rated_pair *own,
                    const struct rated_pair *usual)
{
    const struct job_pair *pair = own->pair;
    const struct job_rank *rank = job_rank(job, pair->rank);
    double completions = (double)pair->service_ns.count, busy_ns = job_pair_busy_ns(pair);
    /* Where the round trip sets the pace, fewer bytes under way get less from a sound path. */
    double usual_ns = (double)pair->done_bytes * 8e9 / usual->rate_bps *
                      fmax(usual->depth * usual->size_bytes / (own->depth * own->size_bytes), 1);
    double steady_ns =
        completions < SAMPLES_MIN ? 0 : busy_ns - completions * running_margin(&pair->service_ns);
    /* Timeouts are few and long, and so scatter too much for that. */
    double stalled_ns = busy_ns - (double)(pair->longest_ns[0] + pair->longest_ns[1]);
    double least_ns = stalled_ns >= STALLED_FACTOR * usual_ns ? stalled_ns : steady_ns;

    return SLOW_SHARE * least_ns >= usual_ns &&
           least_ns - usual_ns >= EXCESS_MIN_NS * completions &&
           SLOW_SHARE * pair->watched_ns >= usual_ns &&
           busy_ns >= MATTERS_SHARE * (double)(rank->last_ns - rank->first_ns);
}

/* Like pairs have messages within twice each other's size, and share their NICs with as many. */
static size_t mark_slow(const struct job *job, struct rated_pair *rated, size_t count)
{
    size_t slow = 0;

    qsort(rated, count, sizeof(*rated), by_likeness);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && rated[end].fan == rated[first].fan &&
               rated[end].size_bytes <= 2 * rated[first].size_bytes)
            end++;
        qsort(rated + first, end - first, sizeof(*rated), by_rate);

        const struct rated_pair *usual = &rated[(first + end) / 2];

        for (struct rated_pair *r = rated + first; end - first >= LIKE_MIN && r < usual; r++) {
            r->usual_bps = is_slow(job, r, usual) ? usual->rate_bps : 0;
            slow += r->usual_bps > 0;
        }
    }
    return slow;
}

static bool touches(const struct rated_pair *rated, uint32_t node)
{
    return rated->usual_bps > 0 && (rated->pair->from == node || rated->pair->to == node);
}

static struct job_symptom slow_path(const struct job *job, const struct rated_pair *rated,
                                    size_t count, size_t slow)
{
    const struct rated_pair *worst = rated;
    size_t at_ends[2] = { 0 };

    for (const struct rated_pair *r = rated; r < rated + count; r++)
        worst = r->usual_bps / r->rate_bps > worst->usual_bps / worst->rate_bps ? r : worst;
    for (const struct rated_pair *r = rated; r < rated + count; r++) {
        at_ends[0] += touches(r, worst->pair->from);
        at_ends[1] += touches(r, worst->pair->to);
    }

    const struct job_pair *pair = worst->pair;
    const char *from = job->nodes->pdata[pair->from], *to = job->nodes->pdata[pair->to];
    bool one_end = MAX(at_ends[0], at_ends[1]) >= 2 * MIN(at_ends[0], at_ends[1]);
    uint32_t node = at_ends[1] > at_ends[0] ? pair->to : pair->from;
    const char *name = job->nodes->pdata[node];

    return (struct job_symptom){
        WORKLOAD_SLOW_PATH,
        node,
        one_end ? node : pair->from + pair->to - node,
        { .role = ROLE_PATH,
          .device = one_end ? name : textf("%s to %s", from, to),
          .key = "path.straggler",
          .summary = textf("is the straggler: it carries %s where like pairs get %s",
                           quantity(worst->rate_bps, "bit/s"), quantity(worst->usual_bps, "bit/s")),
          .evidence = textf(
              "From %s to %s, %" PRIu64 " requests of %s on average were under way for %s. Both "
              "rates count only such time. %s",
              from, to, pair->done_requests, quantity(round(worst->size_bytes), "bytes"),
              quantity(job_pair_busy_ns(pair), "ns"),
              one_end ? textf("Of %zu slow pairs, %zu have %s at one end.", slow,
                              MAX(at_ends[0], at_ends[1]), name)
                      : textf("%zu of %zu pairs %s slow; either NIC, the way between them, or a "
                              "receiver that posts its receives late can be the cause.",
                              slow, count, slow > 1 ? "are" : "is")),
          .remedy = "Run anytest diagnose --workload on a testbed with these NICs, to test each "
                    "alone." }
    };
}

static double span_ns(const struct job_rank *rank)
{
    return (double)(rank->last_ns - rank->first_ns);
}

/* The time in which it waited for nothing. */
static double own_ns(const struct job_rank *rank)
{
    return span_ns(rank) *
           fmax(1 - (rank->completion_ns + rank->peer_ns) / fmax(rank->thread_ns, 1), 0);
}

static double peer_share(const struct job_rank *rank)
{
    return rank->peer_ns / fmax(rank->thread_ns, 1);
}

static double request_count(const struct job_rank *rank)
{
    return (double)rank->requests;
}

/* Like ranks post within twice as many requests as each other: a server is not like its clients. */
static bool is_like(const struct job_rank *rank, double requests)
{
    return rank->requests >= SAMPLES_MIN && (!requests || (request_count(rank) <= 2 * requests &&
                                                           2 * request_count(rank) >= requests));
}

/* Over the like ranks but one; NAN if they are too few. */
static double median_of(const struct job *job, double (*figure)(const struct job_rank *),
                        double requests, const struct job_rank *omitted)
{
    double *values = g_new(double, (size_t)job->ranks->len + 1), median;
    size_t count = 0;

    EACH_OF (const struct job_rank, rank, job->ranks)
        if (rank != omitted && is_like(rank, requests))
            values[count++] = figure(rank);
    median = count >= LIKE_MIN - 1 ? select_median(values, count) : NAN;
    g_free(values);
    return median;
}

static struct job_symptom late_rank(const struct job *job)
{
    double requests = median_of(job, request_count, 0, NULL);
    const struct job_rank *latest = NULL;

    EACH_OF (const struct job_rank, rank, job->ranks)
        if (is_like(rank, requests) && (!latest || own_ns(rank) > own_ns(latest)))
            latest = rank;
    if (!latest)
        return (struct job_symptom){ WORKLOAD_NO_SYMPTOM };

    double usual_ns = median_of(job, own_ns, requests, latest);
    double waiting = median_of(job, peer_share, requests, latest);

    if (!(own_ns(latest) >= LATE_FACTOR * usual_ns && waiting >= MATTERS_SHARE &&
          own_ns(latest) - usual_ns >= MATTERS_SHARE * span_ns(latest) &&
          2 * peer_share(latest) <= waiting))
        return (struct job_symptom){ WORKLOAD_NO_SYMPTOM };
    return (struct job_symptom){
        WORKLOAD_LATE_HOST,
        latest->node,
        latest->node,
        { .role = ROLE_HOST,
          .device = latest->name,
          .key = "host.straggler",
          .layer = 2 * latest->post_ns > own_ns(latest) / span_ns(latest) * latest->thread_ns
                       ? "post"
                       : "queue",
          .summary = textf("is the straggler: it spends %s on its own side where like ranks spend "
                           "%s, so the network is not where the time goes",
                           quantity(own_ns(latest), "ns"), quantity(usual_ns, "ns")),
          .evidence = textf("Like ranks wait for messages %.0f%% of the time, and this one %.0f%%. "
                            "Its post calls take %.0f%% of its time.",
                            100 * waiting, 100 * peer_share(latest),
                            100 * latest->post_ns / latest->thread_ns),
          .remedy =
              "Profile that process, and look at its host: the CPUs that it is pinned to, its "
              "GPU, and other load." }
    };
}

static struct job_symptom errors(const struct job *job)
{
    return (struct job_symptom){
        WORKLOAD_ERRORS,
        job->first_failure.node,
        job->first_failure.node,
        { .role = ROLE_PATH,
          .device = job->first_failure.rank,
          .key = "e2e.errors",
          .summary =
              textf("lets %" PRIu64 " work request%s fail", job->failed, plural(job->failed)),
          .evidence =
              textf("The first had ibv_wc_status %u (12: out of retries, as when the path or "
                    "the peer is gone; 13: the peer posted no receive; 1 to 11: mostly the "
                    "program's own mistakes).",
                    job->first_failure.status),
          .remedy = "Look first at whether the peer's process ended. If not, run anytest diagnose "
                    "on these NICs." }
    };
}

struct job_symptom job_find_symptom(const struct job *job, bool judge_hosts)
{
    struct rated_pair *rated = g_new(struct rated_pair, (size_t)job->pairs->len + 1);
    size_t count = rate_pairs(job, rated), slow = mark_slow(job, rated, count);
    struct job_symptom symptom = { WORKLOAD_NO_SYMPTOM };
    double longest_ns = -1;

    if (job->failed)
        symptom = errors(job);
    else if (slow)
        symptom = slow_path(job, rated, count, slow);
    else if (judge_hosts)
        symptom = late_rank(job);
    g_free(rated);
    for (guint i = 0; !symptom.kind && i < job->pairs->len; i++) {
        const struct job_pair *pair = job->pairs->pdata[i];

        if (job_pair_busy_ns(pair) > longest_ns) {
            longest_ns = job_pair_busy_ns(pair);
            symptom.node = symptom.other = pair->from;
        }
    }
    return symptom;
}
