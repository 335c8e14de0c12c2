/* The gaps between CNPs under one guess at who shares a limiter. */
#include "analyzer/measures/np/cnp_interval.h"

#include "common/util/sort.h"

#define WALK_MAX 4096U   /* marks examined for one CNP */
#define SILENCE_GAPS 5.0 /* a spacing of so many times the median gap is a silence */
#define CAP_LEAD_MIN 6.0 /* CNPs by which the start must have outrun the final pace */
#define CAP_SWAY_MAX 5.0 /* CNPs by which a capped stream may stray from that pace */

/* Noise explains a lead of so many gaps, and of so many of their deviations besides. */
#define NOISE_LEAD_GAPS 2.0
#define NOISE_LEAD_DEVIATIONS 3.0

/* What the channels of one limiter have in common. The fields that a scope ignores are zero. */
struct limiter_key {
    struct roce_ip receiver, sender;
    uint32_t qp;
    uint32_t channel; /* whose key this is; no part of it */
};

struct limiter {
    uint64_t last_cnp_ns;
    uint32_t last_mark; /* counted from 1; 0: none */
    bool has_cnp;
};

static struct limiter_key key_of(const struct trace_flow *flow, uint32_t channel,
                                 enum np_scope scope)
{
    bool reverse = channel % 2;
    struct limiter_key key = { .receiver = reverse ? flow->requester_ip : flow->responder_ip,
                               .channel = channel };

    if (scope == NP_SCOPE_SOURCE_IP)
        key.sender = reverse ? flow->responder_ip : flow->requester_ip;
    if (scope == NP_SCOPE_SOURCE_QPN)
        key.qp = reverse ? flow->responder_qpn : flow->requester_qpn;
    if (scope == NP_SCOPE_QP)
        key.qp = channel;
    return key;
}

static int compare_keys(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct limiter_key, channel));
}

/* Returns the number of each channel's limiter, for the caller to free. */
static uint32_t *assign_limiters(const struct source_trial *trial, enum np_scope scope)
{
    uint32_t channels = (uint32_t)trial->flow_count * 2, limiter = 0;
    g_autofree struct limiter_key *keys = g_new(struct limiter_key, channels);
    uint32_t *limiter_of = g_new(uint32_t, channels);

    for (uint32_t i = 0; i < channels; i++)
        keys[i] = key_of(&trial->flows[i / 2], i, scope);
    qsort(keys, channels, sizeof(*keys), compare_keys);
    for (uint32_t i = 0; i < channels; i++) {
        limiter += i && compare_keys(&keys[i - 1], &keys[i]) != 0;
        limiter_of[keys[i].channel] = limiter;
    }
    return limiter_of;
}

void limiter_counts(const struct cnp_log *events, size_t counts[LIMITER_SCOPES])
{
    size_t channels = events->trial->flow_count * 2;
    g_autofree bool *active = g_new0(bool, channels);

    for (size_t i = 0; i < events->mark_count; i++)
        active[events->marks[i].channel] = true;
    for (size_t i = 0; i < events->cnp_count; i++)
        active[events->cnps[i].channel] = true;
    for (enum np_scope scope = 0; scope < LIMITER_SCOPES; scope++) {
        g_autofree uint32_t *limiter_of = assign_limiters(events->trial, scope);
        g_autofree bool *counted = g_new0(bool, channels);

        counts[scope] = 0;
        for (size_t i = 0; i < channels; i++) {
            counts[scope] += active[i] && !counted[limiter_of[i]];
            counted[limiter_of[i]] |= active[i];
        }
    }
}

/* Between the CNPs of one limiter; 0 if there is none. */
static double median_gap_ns(const struct cnp_log *events, const uint32_t *limiter_of)
{
    struct limiter *limiters = g_new0(struct limiter, events->trial->flow_count * 2);
    double *gaps_ns = g_new(double, events->cnp_count), median_ns;
    size_t count = 0;

    for (const struct cnp_event *cnp = events->cnps; cnp < events->cnps + events->cnp_count;
         cnp++) {
        struct limiter *limiter = &limiters[limiter_of[cnp->channel]];

        if (limiter->has_cnp)
            gaps_ns[count++] = (double)(cnp->time_ns - limiter->last_cnp_ns);
        *limiter = (struct limiter){ cnp->time_ns, .has_cnp = true };
    }
    median_ns = count ? select_median(gaps_ns, count) : 0;
    g_free(limiters);
    g_free(gaps_ns);
    return median_ns;
}

/*
 * Sets how densely a limiter's marks came since `since_ns`, from at least one spacing. `mark` is
 * its latest, and `previous` leads from each mark to the one before it; both count from 1.
 */
static bool find_spacing(const struct cnp_log *events, const uint32_t *previous, uint32_t mark,
                         double since_ns, double silence_ns, struct limiter_gap *gap)
{
    const struct cnp_event *marks = events->marks;
    double sum = 0, squares = 0, widest = 0;
    unsigned count = 0;

    for (unsigned walked = 0; previous[mark] && walked < WALK_MAX &&
                              (!count || (double)marks[mark - 1].time_ns >= since_ns);
         mark = previous[mark], walked++) {
        double spacing = (double)(marks[mark - 1].time_ns - marks[previous[mark] - 1].time_ns);

        /*
         * A silence that cannot lie within the gap is passed over. Else only the late CNPs after it
         * would count, and their gaps are long. Judged by the gap alone, only short ones would.
         */
        if (count && spacing > silence_ns && spacing > 2 * gap->gap_ns)
            continue;
        widest = spacing > widest ? spacing : widest;
        sum += spacing;
        squares += spacing * spacing;
        count++;
    }
    if (!count)
        return false;
    gap->widest_ns = widest;
    /* A limiter more likely opens in a long spacing, unless a coarse clock made the lengths. */
    gap->typical_ns = widest > (double)events->trial->resolution_ns ? squares / sum : sum / count;
    return true;
}

size_t limiter_gaps(const struct cnp_log *events, enum np_scope scope, struct limiter_gap *gaps)
{
    const struct cnp_event *marks = events->marks, *cnps = events->cnps;
    uint32_t *limiter_of = assign_limiters(events->trial, scope);
    struct limiter *limiters = g_new0(struct limiter, events->trial->flow_count * 2);
    uint32_t *previous = g_new0(uint32_t, events->mark_count + 1);
    /* The mark that drew a CNP lies one latency back; half as much again allows for jitter. */
    double reach_ns = 1.5 * cnp_first_latency_ns(events);
    double silence_ns = SILENCE_GAPS * fmax(median_gap_ns(events, limiter_of),
                                            (double)events->trial->resolution_ns);
    uint32_t mark = 0;
    size_t count = 0;

    for (const struct cnp_event *cnp = cnps; cnp < cnps + events->cnp_count; cnp++) {
        struct limiter *limiter = &limiters[limiter_of[cnp->channel]];
        struct limiter_gap gap = { cnp->time_ns,
                                   .gap_ns = (double)(cnp->time_ns - limiter->last_cnp_ns) };
        double since_ns = (double)cnp->time_ns - (isnan(reach_ns) ? gap.gap_ns : reach_ns) -
                          (double)events->trial->resolution_ns;

        while (mark < events->mark_count && marks[mark].time_ns <= cnp->time_ns) {
            struct limiter *marked = &limiters[limiter_of[marks[mark++].channel]];

            previous[mark] = marked->last_mark;
            marked->last_mark = mark;
        }
        if (limiter->has_cnp &&
            find_spacing(events, previous, limiter->last_mark, since_ns, silence_ns, &gap))
            gaps[count++] = gap;
        limiter->has_cnp = true;
        limiter->last_cnp_ns = cnp->time_ns;
    }
    g_free(limiter_of);
    g_free(limiters);
    g_free(previous);
    return count;
}

size_t limiter_predict_cnps(const struct cnp_log *events, enum np_scope scope, double interval_ns)
{
    uint32_t *limiter_of = assign_limiters(events->trial, scope);
    struct limiter *limiters = g_new0(struct limiter, events->trial->flow_count * 2);
    size_t count = 0;

    for (size_t i = 0; i < events->mark_count; i++) {
        const struct cnp_event *mark = &events->marks[i];
        struct limiter *limiter = &limiters[limiter_of[mark->channel]];

        if (limiter->has_cnp && (double)(mark->time_ns - limiter->last_cnp_ns) < interval_ns)
            continue;
        *limiter = (struct limiter){ mark->time_ns, .has_cnp = true };
        count++;
    }
    g_free(limiter_of);
    g_free(limiters);
    return count;
}

/* By how many CNPs number `index` is ahead of a steady stream that began with the first. */
static double lead(const struct cnp_event *cnps, size_t index, double period_ns)
{
    return (double)index - (double)(cnps[index].time_ns - cnps[0].time_ns) / period_ns;
}

size_t limiter_cnps_before_cap(const struct cnp_log *events)
{
    const struct cnp_event *cnps = events->cnps;
    size_t count = events->cnp_count, late = count - count / 4, free_count = 0;
    double period_ns, least = INFINITY, most = -INFINITY;

    if (count - late < 3 || cnps[count - 1].time_ns == cnps[late].time_ns)
        return count;
    period_ns = (double)(cnps[count - 1].time_ns - cnps[late].time_ns) / (double)(count - 1 - late);
    for (size_t i = late; i < count; i++) {
        least = fmin(least, lead(cnps, i, period_ns));
        most = fmax(most, lead(cnps, i, period_ns));
    }
    /* The more the stream sways, the less its pace can be carried back to the start. */
    if (most - least > CAP_SWAY_MAX || least < CAP_LEAD_MIN + 2 * (most - least))
        return count;
    /* A lead within one CNP of the final one leaves no whole token in the bucket. */
    while (lead(cnps, free_count, period_ns) < least - 1)
        free_count++;
    return free_count + 1;
}

bool limiter_cnps_outrun(const struct cnp_log *events, double gap_ns)
{
    const struct cnp_event *cnps = events->cnps;
    struct running gaps = { 0 };
    double most = 0;

    for (size_t i = 1; i < events->cnp_count; i++) {
        running_add(&gaps, (double)(cnps[i].time_ns - cnps[i - 1].time_ns));
        most = fmax(most, lead(cnps, i, gap_ns));
    }
    return most > NOISE_LEAD_GAPS + NOISE_LEAD_DEVIATIONS * running_deviation(&gaps) / gap_ns;
}
