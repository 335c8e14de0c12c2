#include "analyzer/draft/draft.h"

#include <math.h>

#include "analyzer/base/text.h"
#include "common/util/array.h"

#define ALIKE_NS 1000 /* times this close are one pace, and so are those within a quarter */

static void free_qp(void *qp)
{
    g_array_unref(((struct draft_qp *)qp)->entries);
}

struct draft *draft_open(struct draft_limits limits)
{
    struct draft *draft = g_new(struct draft, 1);

    *draft = (struct draft){ .limits = limits,
                             .nodes = g_array_new(false, true, sizeof(struct draft_node)),
                             .qps = g_array_new(false, false, sizeof(struct draft_qp)),
                             .until_ns = TIME_NEVER,
                             .centre = DRAFT_NONE,
                             .peer = DRAFT_NONE };
    g_array_set_clear_func(draft->qps, free_qp);
    return draft;
}

void draft_close(struct draft *draft)
{
    if (!draft)
        return;
    g_array_unref(draft->nodes);
    g_array_unref(draft->qps);
    g_free(draft);
}

uint32_t draft_add_qp(struct draft *draft, struct draft_qp qp)
{
    qp.entries = g_array_new(false, false, sizeof(struct draft_entry));
    g_array_append_val(draft->qps, qp);
    return draft->qps->len - 1;
}

void draft_leave_out(struct draft *draft, const char *sentence)
{
    draft->left_out = text_join(draft->left_out, " ", sentence);
}

/* An entry's posts are taken to be evenly spaced. */
static uint32_t posts_until(const struct draft_entry *entry, uint64_t until_ns)
{
    if (until_ns < entry->first_ns || until_ns >= entry->last_ns)
        return until_ns < entry->first_ns ? 0 : entry->request.count;
    return 1 +
           (uint32_t)((double)(entry->request.count - 1) * (double)(until_ns - entry->first_ns) /
                      (double)(entry->last_ns - entry->first_ns));
}

/* Ends the QP's requests after `count` of that entry. */
static void cut_qp(struct draft *draft, struct draft_qp *qp, guint index, uint32_t count)
{
    struct draft_entry *entry = draft_entry(qp, index);
    double share = (double)count / entry->request.count;

    if (count && count < entry->request.count) {
        entry->last_ns = entry->first_ns + (uint64_t)((double)(entry->last_ns - entry->first_ns) *
                                                      (count - 1) / (entry->request.count - 1));
        entry->done_ns = entry->last_ns + entry->took_ns / max_u64(entry->timed, 1);
        entry->request.gap_ns = (uint64_t)(share * (double)entry->request.gap_ns);
        entry->request.reaction_ns = (uint64_t)(share * (double)entry->request.reaction_ns);
        entry->request.count = count;
    }
    draft->entry_count -= qp->entries->len - index - (count > 0);
    g_array_set_size(qp->entries, index + (count > 0));
}

static bool fits_until(const struct draft *draft, uint64_t until_ns, struct draft_limits limits)
{
    uint64_t entries = 0;
    double bytes = 0;

    EACH_OF (const struct draft_qp, qp, draft->qps) {
        EACH_OF (const struct draft_entry, entry, qp->entries) {
            if (entry->first_ns > until_ns)
                break;
            entries++;
            bytes += (double)posts_until(entry, until_ns) * entry->request.bytes;
        }
    }
    return entries <= limits.entries && bytes <= (double)limits.bytes;
}

/* All QPs end at one time, the latest at which the limits hold. */
static void cut_in_time(struct draft *draft, struct draft_limits limits)
{
    uint64_t fits_ns = 0, fails_ns = min_u64(draft->until_ns, draft->last_ns);

    if (!fits_until(draft, fails_ns, limits)) {
        while (fails_ns - fits_ns > 1) {
            uint64_t middle_ns = fits_ns + (fails_ns - fits_ns) / 2;

            if (fits_until(draft, middle_ns, limits))
                fits_ns = middle_ns;
            else
                fails_ns = middle_ns;
        }
        draft->until_ns = fits_ns;
    }
    EACH_OF (struct draft_qp, qp, draft->qps) {
        for (guint i = 0; i < qp->entries->len; i++)
            if (draft_entry(qp, i)->last_ns > draft->until_ns)
                cut_qp(draft, qp, i, posts_until(draft_entry(qp, i), draft->until_ns));
    }
}

static bool is_like_time(uint64_t ns, uint64_t sum_ns, uint32_t count)
{
    double mean_ns = (double)sum_ns / count;

    return fabs((double)ns - mean_ns) <= fmax(ALIKE_NS, mean_ns / 4);
}

static bool repeats(const struct request_conf *run, const struct request_conf *next)
{
    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++) {
        struct request_wait wait = run->waits[kind];

        if (next->waits[kind].qp != wait.qp ||
            next->waits[kind].count != (wait.count ? wait.count + run->count : 0))
            return false;
    }
    return run->verb == next->verb && run->bytes == next->bytes && run->count < INT32_MAX &&
           is_like_time(next->gap_ns, run->gap_ns, run->count) &&
           is_like_time(next->reaction_ns, run->reaction_ns, run->count);
}

void draft_post(struct draft *draft, struct request_conf request, uint64_t time_ns)
{
    struct draft_qp *qp = draft_qp(draft, request.qp);
    struct draft_entry *last = qp->entries->len ? draft_entry(qp, qp->entries->len - 1) : NULL;

    draft->last_ns = max_u64(draft->last_ns, time_ns);
    if (time_ns > draft->until_ns)
        return;
    draft->shortened |= request.bytes > WORKLOAD_BYTES_MAX;
    request.bytes = MIN(request.bytes, WORKLOAD_BYTES_MAX);
    request.count = 1;
    if (last && repeats(&last->request, &request)) {
        last->request.count++;
        last->request.gap_ns += request.gap_ns;
        last->request.reaction_ns += request.reaction_ns;
        last->last_ns = max_u64(last->last_ns, time_ns);
        return;
    }
    time_ns = max_u64(time_ns, last ? last->last_ns : 0);
    g_array_append_vals(qp->entries,
                        &(struct draft_entry){ request,
                                               last ? last->before + last->request.count : 0,
                                               time_ns, .last_ns = time_ns },
                        1);
    /* The nodes that are cut away later may leave room, so only memory is bounded here. */
    if (++draft->entry_count > 4 * (size_t)WORKLOAD_REQUESTS_MAX)
        cut_in_time(draft, (struct draft_limits){ .entries = 2 * WORKLOAD_REQUESTS_MAX,
                                                  .bytes = UINT64_MAX });
}

void draft_complete(struct draft *draft, uint32_t index, uint64_t number, uint64_t posted_ns,
                    uint64_t time_ns)
{
    struct draft_qp *qp = draft_qp(draft, index);

    while (qp->completing + 1 < qp->entries->len &&
           draft_entry(qp, qp->completing + 1)->before < number)
        qp->completing++;

    struct draft_entry *entry =
        qp->completing < qp->entries->len ? draft_entry(qp, qp->completing) : NULL;

    if (!entry || number > entry->before + entry->request.count)
        return;
    entry->done_ns = time_ns;
    entry->took_ns += excess_u64(time_ns, posted_ns);
    entry->timed++;
}

struct nearness {
    uint32_t hops;             /* from the centre, through the nodes kept so far */
    uint64_t bytes, all_bytes; /* with those nodes, and with any */
};

static bool is_nearer(const struct nearness *a, const struct nearness *b)
{
    if (a->hops != b->hops)
        return a->hops < b->hops;
    return a->bytes != b->bytes ? a->bytes > b->bytes : a->all_bytes > b->all_bytes;
}

static void keep_node(struct draft *draft, struct nearness *near, uint32_t node)
{
    uint32_t hops = near[node].hops == DRAFT_NONE ? 0 : near[node].hops;

    draft_node(draft, node)->kept = true;
    EACH_OF (const struct draft_qp, qp, draft->qps) {
        uint32_t other = qp->from == node ? qp->to : qp->from;

        /* A trickle, such as a barrier's, makes no neighbour. */
        if ((qp->from == node || qp->to == node) &&
            qp->bytes >= near[node].all_bytes / draft->qps->len / 10)
            near[other] = (struct nearness){ MIN(near[other].hops, hops + 1),
                                             near[other].bytes + qp->bytes, near[other].all_bytes };
    }
}

void draft_choose_nodes(struct draft *draft)
{
    struct nearness *near = g_malloc0_n((size_t)draft->nodes->len + 1, sizeof(*near));
    uint32_t used = 0, first = DRAFT_NONE;

    EACH_OF (const struct draft_qp, qp, draft->qps) {
        near[qp->from].all_bytes += qp->bytes + 1;
        near[qp->to].all_bytes += qp->bytes + 1;
    }
    for (uint32_t node = 0; node < draft->nodes->len; node++) {
        near[node].hops = node == draft->centre ? 0 : DRAFT_NONE;
        used += near[node].all_bytes > 0;
    }
    for (uint32_t kept = 0; kept < MIN(used, draft->limits.nodes); kept++) {
        uint32_t next = DRAFT_NONE;

        for (uint32_t node = 0; node < draft->nodes->len; node++)
            if (near[node].all_bytes && !draft_node(draft, node)->kept &&
                (next == DRAFT_NONE || is_nearer(&near[node], &near[next])))
                next = node;
        keep_node(draft, near, next);
        first = kept ? first : next;
    }
    g_free(near);
    if (used > draft->limits.nodes)
        draft_leave_out(
            draft, textf("The job has %u NICs, so it is cut to the %u around its %s, %s.", used,
                         draft->limits.nodes, first == draft->centre ? "slowest" : "busiest",
                         draft_node(draft, first)->name));
}

/* How many of its requests another can wait for, in each way. */
static void count_offers(struct draft_qp *qp)
{
    qp->offers[WAIT_COMPLETED] = qp->offers[WAIT_RECEIVED] = 0;
    EACH_OF (const struct draft_entry, entry, qp->entries) {
        qp->offers[WAIT_COMPLETED] += entry->request.count;
        if (request_notifies(entry->request.verb))
            qp->offers[WAIT_RECEIVED] += entry->request.count;
    }
}

/* Hosts' clocks differ, so a cut may keep a request and lose what it waits for. Returns if so. */
static bool cut_vain_waits(struct draft *draft)
{
    bool cut = false;

    EACH_OF (struct draft_qp, qp, draft->qps)
        count_offers(qp);
    EACH_OF (struct draft_qp, qp, draft->qps) {
        for (guint i = 0; i < qp->entries->len; i++) {
            const struct request_conf *request = &draft_entry(qp, i)->request;
            uint64_t served = request->count;

            for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++) {
                struct request_wait wait = request->waits[kind];
                uint64_t offered = draft_qp(draft, wait.qp)->offers[kind];

                if (wait.count)
                    served = min_u64(served, excess_u64(offered + 1, wait.count));
            }
            if (served < request->count) {
                cut_qp(draft, qp, i, (uint32_t)served);
                cut = true;
            }
        }
    }
    return cut;
}

bool draft_finish(struct draft *draft)
{
    uint64_t first_ns = TIME_NEVER;

    EACH_OF (struct draft_qp, qp, draft->qps) {
        if (qp->entries->len && !draft_keeps(draft, qp))
            cut_qp(draft, qp, 0, 0);
        if (qp->entries->len)
            first_ns = min_u64(first_ns, draft_entry(qp, 0)->first_ns);
    }
    cut_in_time(draft, draft->limits);
    while (cut_vain_waits(draft))
        continue;
    if (draft->shortened)
        draft_leave_out(draft, "Requests of more than 1 GiB are cut to that.");
    if (draft->entry_count && draft->until_ns < draft->last_ns)
        draft_leave_out(draft, textf("Only the first %s of %s are replayed.",
                                     quantity((double)(draft->until_ns - first_ns), "ns"),
                                     quantity((double)(draft->last_ns - first_ns), "ns")));
    return draft->entry_count > 0;
}
