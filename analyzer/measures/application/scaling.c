#include "analyzer/measures/application/scaling.h"

#include "analyzer/measures/host/patterns.h"

#define WORKER_POSTS_MIN 16U
#define LEVEL_REQUESTS_MIN 64U
#define LEVEL_SHARE_MIN 0.02     /* of the requests: threads never start or end quite together */
#define IDLE_NS (10 * NS_PER_MS) /* a longer silence lies between phases */

/* All the time in which there were so many workers. */
struct level {
    uint32_t workers;
    uint64_t requests, bytes, ns;
    double spent_ns[LAYER_TOTAL];
    struct layer calls;
};

struct scaling {
    const struct call_part *part;
    struct level **levels, *current; /* by workers */
    uint64_t requests, last_ns, change_ns;
};

static bool is_worker(const struct call_thread *thread)
{
    return thread->posts >= WORKER_POSTS_MIN;
}

struct scaling *scaling_open(const struct call_part *part)
{
    size_t workers = 0;

    for (size_t i = 0; i < part->thread_count; i++)
        workers += is_worker(&part->threads[i]);
    if (workers < 2)
        return NULL;

    struct scaling *scaling = g_new0(struct scaling, 1);

    scaling->part = part;
    scaling->levels = g_new0(struct level *, part->thread_count + 1);
    return scaling;
}

static void enter_level(struct scaling *scaling, uint64_t now_ns)
{
    const struct call_part *part = scaling->part;
    uint32_t workers = 0;

    scaling->change_ns = TIME_NEVER;
    for (const struct call_thread *t = part->threads; t < part->threads + part->thread_count; t++) {
        if (!is_worker(t) || t->last_post_ns < now_ns)
            continue;
        workers += t->first_post_ns <= now_ns;
        scaling->change_ns = min_u64(
            scaling->change_ns, t->first_post_ns > now_ns ? t->first_post_ns : t->last_post_ns + 1);
    }
    if (!scaling->levels[workers])
        scaling->levels[workers] = g_new0(struct level, 1);
    scaling->current = scaling->levels[workers];
    scaling->current->workers = workers;
    scaling->last_ns = now_ns;
}

void scaling_post(struct scaling *scaling, const struct record *post)
{
    if (!scaling)
        return;
    if (post->time_ns >= scaling->change_ns)
        enter_level(scaling, post->time_ns);

    struct level *level = scaling->current;

    scaling->requests++;
    level->requests++;
    level->bytes += post->psn;
    level->ns += min_u64(excess_u64(post->time_ns, scaling->last_ns), IDLE_NS);
    scaling->last_ns = post->time_ns;
    if (!(post->flags & CALL_FIRST))
        return;
    layer_add(&level->calls, post->aux);
    level->spent_ns[LAYER_POST] += (double)post->aux;
}

void scaling_spend(struct scaling *scaling, enum layer_name layer, uint64_t ns)
{
    if (scaling && scaling->current)
        scaling->current->spent_ns[layer] += (double)min_u64(ns, IDLE_NS);
}

static double rate_of(const struct level *level)
{
    return (double)level->requests * 1e9 / (double)max_u64(level->ns, 1);
}

static double per_request(const struct level *level, double amount)
{
    return amount / (double)level->requests;
}

static const struct level *level_at(const struct scaling *scaling, size_t workers)
{
    const struct level *level = scaling->levels[workers];

    return level && level->requests >= LEVEL_REQUESTS_MIN &&
                   (double)level->requests >= LEVEL_SHARE_MIN * (double)scaling->requests
               ? level
               : NULL;
}

/* The most workers, if at least twice as many do like work and none above `few` gain; or NULL. */
static const struct level *gains_nothing(const struct scaling *scaling, const struct level *few)
{
    double size = per_request(few, (double)few->bytes);
    const struct level *many = NULL;

    for (size_t workers = few->workers + 1; workers <= scaling->part->thread_count; workers++) {
        const struct level *level = level_at(scaling, workers);

        if (!level || fabs(per_request(level, (double)level->bytes) - size) > size / 4)
            continue;
        if (rate_of(level) >= PATTERN_GAIN_MIN * rate_of(few))
            return NULL;
        many = level;
    }
    return many && many->workers >= 2 * few->workers ? many : NULL;
}

static const char *describe(const struct scaling *scaling, const struct level *few,
                            const struct level *many, struct result *result)
{
    static const char *const places[] = { "above verbs", "in the post call",
                                          "waiting for completions" };
    double before_ns = layer_percentile(&few->calls, 0.5).high;
    double after_ns = layer_percentile(&many->calls, 0.5).low;
    double load = fmax(per_request(few, (double)layer_count(&few->calls)) /
                           per_request(many, (double)layer_count(&many->calls)),
                       1);
    enum layer_name grown = LAYER_QUEUE;
    double most_ns = -INFINITY;

    for (enum layer_name name = 0; name < LAYER_TOTAL; name++) {
        double growth_ns =
            per_request(many, many->spent_ns[name]) - per_request(few, few->spent_ns[name]);

        grown = growth_ns > most_ns ? name : grown;
        most_ns = fmax(most_ns, growth_ns);
    }

    const char *clause = textf("the gain of %s stops at %u worker%s: they post %s, and %u post %s, "
                               "spending the extra time %s",
                               scaling->part->name, few->workers, plural(few->workers),
                               quantity(rate_of(few), "1/s"), many->workers,
                               quantity(rate_of(many), "1/s"), places[grown]);

    if (after_ns >= PATTERN_POST_GROWTH * load * before_ns &&
        after_ns - before_ns >= PATTERN_POST_GROWTH_MIN_NS)
        result_finding(
            result,
            (struct finding){
                .role = ROLE_HOST,
                .device = scaling->part->name,
                .key = "host.contention",
                .layer = layer_names[LAYER_POST].key,
                .summary = textf("has workers that contend: the gain stops at %u, and the "
                                 "post call grows from %s to %s with %u",
                                 few->workers, layer_median_text(&few->calls),
                                 layer_median_text(&many->calls), many->workers),
                .evidence = text_sentence(clause),
                .remedy = "Give each thread a QP, a CQ and a core of its own. If the growth "
                          "stays, profile the post call for a lock that QPs share." });
    return clause;
}

const char *scaling_close(struct scaling *scaling, struct result *result)
{
    const char *clause = NULL;

    if (!scaling)
        return NULL;
    for (size_t workers = 1; !clause && workers <= scaling->part->thread_count; workers++) {
        const struct level *few = level_at(scaling, workers);
        const struct level *many = few ? gains_nothing(scaling, few) : NULL;

        clause = many ? describe(scaling, few, many, result) : NULL;
    }
    for (size_t workers = 0; workers <= scaling->part->thread_count; workers++)
        g_free(scaling->levels[workers]);
    g_free((void *)scaling->levels);
    g_free(scaling);
    return clause;
}
