#include "analyzer/measures/np/cnp_gaps.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define NO_MARK UINT32_MAX
#define WALK_MAX 4096U   /* marks examined for one CNP */
#define CAP_LEAD_MIN 6.0 /* CNPs by which the start must have outrun the final pace */
#define CAP_SWAY_MAX 5.0 /* CNPs by which a capped stream may stray from that pace */

struct member {
    struct {
        struct roce_ip receiver, sender;
        uint32_t qpn, channel;
    } key;
    uint32_t channel;
};

struct limiter {
    uint64_t last_cnp_ns;
    uint32_t last_mark;
    bool has_cnp;
};

struct walk {
    const struct exchange *exchange;
    uint32_t *limiter_of;    /* for each channel */
    uint32_t *previous_mark; /* for each mark: the one before it at its limiter */
    struct limiter *limiters;
};

static struct member member_of(const struct source_trial *trial, uint32_t channel,
                               enum np_scope scope)
{
    const struct trace_flow *flow = &trial->flows[channel / 2];
    bool reverse = channel % 2;
    struct member member = { .channel = channel };

    member.key.receiver = reverse ? flow->requester_ip : flow->responder_ip;
    if (scope == NP_SCOPE_SOURCE_IP)
        member.key.sender = reverse ? flow->responder_ip : flow->requester_ip;
    if (scope == NP_SCOPE_SOURCE_QPN)
        member.key.qpn = reverse ? flow->responder_qpn : flow->requester_qpn;
    if (scope == NP_SCOPE_QP)
        member.key.channel = channel;
    return member;
}

static int compare_members(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(((const struct member *)a)->key));
}

static int assign_limiters(struct walk *walk, uint32_t channels, enum np_scope scope)
{
    struct member *members = calloc(channels, sizeof(*members));
    uint32_t limiter = 0;

    if (!members)
        return -ENOMEM;
    for (uint32_t i = 0; i < channels; i++)
        members[i] = member_of(walk->exchange->trial, i, scope);
    qsort(members, channels, sizeof(*members), compare_members);
    for (uint32_t i = 0; i < channels; i++) {
        limiter += i && compare_members(&members[i - 1], &members[i]) != 0;
        walk->limiter_of[members[i].channel] = limiter;
        walk->limiters[i].last_mark = NO_MARK;
    }
    free(members);
    return 0;
}

/* Looks at the spacing before each of the limiter's marks since `since_ns`, and at least one. */
static bool find_spacing(const struct walk *walk, uint32_t mark, double since_ns,
                         struct limiter_gap *gap)
{
    const struct event *marks = walk->exchange->marks;
    double sum = 0, squares = 0, widest = 0;
    unsigned count = 0;

    while (mark != NO_MARK && walk->previous_mark[mark] != NO_MARK && count < WALK_MAX &&
           (!count || (double)marks[mark].time_ns >= since_ns)) {
        uint32_t previous = walk->previous_mark[mark];
        double spacing = (double)(marks[mark].time_ns - marks[previous].time_ns);

        widest = spacing > widest ? spacing : widest;
        sum += spacing;
        squares += spacing * spacing;
        count++;
        mark = previous;
    }
    if (!count)
        return false;
    gap->widest_ns = widest;
    /* An instant falls in a spacing in proportion to its length, unless that is the clock's step.
     */
    gap->typical_ns =
        gap->widest_ns > (double)walk->exchange->trial->resolution_ns ? squares / sum : sum / count;
    return true;
}

static size_t walk_cnps(struct walk *walk, struct limiter_gap *gaps)
{
    const struct exchange *exchange = walk->exchange;
    /* The mark that drew a CNP lies one latency back; half as much again allows for jitter. */
    double reach_ns = 1.5 * exchange_first_latency_ns(exchange);
    uint32_t mark = 0;
    size_t count = 0;

    for (const struct event *cnp = exchange->cnps; cnp < exchange->cnps + exchange->cnp_count;
         cnp++) {
        struct limiter *limiter = &walk->limiters[walk->limiter_of[cnp->channel]];
        struct limiter_gap gap = { cnp->time_ns, (double)(cnp->time_ns - limiter->last_cnp_ns), 0,
                                   0 };
        double since_ns = (double)cnp->time_ns - (isnan(reach_ns) ? gap.gap_ns : reach_ns) -
                          (double)exchange->trial->resolution_ns;

        for (; mark < exchange->mark_count && exchange->marks[mark].time_ns <= cnp->time_ns;
             mark++) {
            struct limiter *marked =
                &walk->limiters[walk->limiter_of[exchange->marks[mark].channel]];

            walk->previous_mark[mark] = marked->last_mark;
            marked->last_mark = mark;
        }
        if (limiter->has_cnp && find_spacing(walk, limiter->last_mark, since_ns, &gap))
            gaps[count++] = gap;
        limiter->has_cnp = true;
        limiter->last_cnp_ns = cnp->time_ns;
    }
    return count;
}

ssize_t limiter_gaps(const struct exchange *exchange, enum np_scope scope, struct limiter_gap *gaps)
{
    uint32_t channels = (uint32_t)exchange->trial->flow_count * 2;
    struct walk walk = {
        .exchange = exchange,
        .limiter_of = calloc(channels, sizeof(uint32_t)),
        .previous_mark = calloc(exchange->mark_count, sizeof(uint32_t)),
        .limiters = calloc(channels, sizeof(struct limiter)),
    };
    ssize_t count = -ENOMEM;

    if (walk.limiter_of && walk.previous_mark && walk.limiters &&
        !assign_limiters(&walk, channels, scope))
        count = (ssize_t)walk_cnps(&walk, gaps);
    free(walk.limiter_of);
    free(walk.previous_mark);
    free(walk.limiters);
    return count;
}

ssize_t limiter_predict_cnps(const struct exchange *exchange, enum np_scope scope,
                             double interval_ns)
{
    uint32_t channels = (uint32_t)exchange->trial->flow_count * 2;
    struct walk walk = {
        .exchange = exchange,
        .limiter_of = calloc(channels, sizeof(uint32_t)),
        .limiters = calloc(channels, sizeof(struct limiter)),
    };
    ssize_t count =
        walk.limiter_of && walk.limiters ? assign_limiters(&walk, channels, scope) : -ENOMEM;

    for (size_t i = 0; count >= 0 && i < exchange->mark_count; i++) {
        const struct event *mark = &exchange->marks[i];
        struct limiter *limiter = &walk.limiters[walk.limiter_of[mark->channel]];

        if (limiter->has_cnp && (double)(mark->time_ns - limiter->last_cnp_ns) < interval_ns)
            continue;
        limiter->has_cnp = true;
        limiter->last_cnp_ns = mark->time_ns;
        count++;
    }
    free(walk.limiter_of);
    free(walk.limiters);
    return count;
}

/* By how many CNPs number `index` is ahead of a steady stream that began with the first. */
static double lead(const struct event *cnps, size_t index, double period_ns)
{
    return (double)index - (double)(cnps[index].time_ns - cnps[0].time_ns) / period_ns;
}

size_t limiter_cnps_before_cap(const struct exchange *exchange)
{
    const struct event *cnps = exchange->cnps;
    size_t count = exchange->cnp_count, late = count - count / 4, free_count = 0;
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
