/* What joins the parts of a job: QPs that are each other's peers, and the NICs that they are on. */
#include <errno.h>
#include <inttypes.h>

#include "analyzer/source/calls/calls.h"
#include "common/util/array.h"
#include "common/util/list.h"

#define SKEW_NS (5 * NS_PER_S) /* between hosts' clocks; QP numbers repeat from job to job */
#define CLOCK_ROUNDS_MAX 256

static char *end_key(const struct roce_ip *ip, uint32_t qpn)
{
    char text[ROCE_IP_TEXT_MAX];

    return g_strdup_printf("%s %u", roce_ip_format(ip, text), qpn);
}

static uint64_t apart_ns(const struct call_qp *a, const struct call_qp *b)
{
    return max_u64(a->row.time_ns, b->row.time_ns) - min_u64(a->row.time_ns, b->row.time_ns);
}

static uint64_t end_ns(const struct call_part *part)
{
    return max_u64(part->ended_ns, part->last_ns);
}

/* A part is begun at its first QP, which may come before the writer has started. */
static uint64_t start_ns(const struct call_part *part)
{
    const struct call_qp *first = part->qps->len ? part->qps->pdata[0] : NULL;

    return first && first->row.kind ? min_u64(first->row.time_ns, part->started_ns)
                                    : part->started_ns;
}

static bool overlap(const struct call_part *a, const struct call_part *b, uint64_t slack_ns)
{
    return start_ns(a) <= end_ns(b) + slack_ns && start_ns(b) <= end_ns(a) + slack_ns;
}

static void find_twins(const struct call_trace *trace)
{
    g_autoptr(GHashTable) ends =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);

    EACH (qp, trace->qps) {
        g_autofree char *key = end_key(&qp->text.own, qp->row.flow);
        GPtrArray *same = g_hash_table_lookup(ends, key);

        if (!same)
            g_hash_table_insert(ends, g_steal_pointer(&key), same = g_ptr_array_new());
        g_ptr_array_add(same, qp);
    }
    EACH (qp, trace->qps) {
        g_autofree char *key = end_key(&qp->text.peer, qp->row.psn);
        GPtrArray *same = roce_ip_is_set(&qp->text.peer) ? g_hash_table_lookup(ends, key) : NULL;

        for (guint i = 0; same && i < same->len; i++) {
            struct call_qp *other = same->pdata[i];
            bool same_job = *qp->part->job && text_is(qp->part->job, other->part->job);

            if (other->row.psn == qp->row.flow && roce_ip_equal(&other->text.peer, &qp->text.own) &&
                (same_job || overlap(qp->part, other->part, SKEW_NS)) &&
                (!qp->twin || apart_ns(qp, other) < apart_ns(qp, qp->twin)))
                qp->twin = other;
        }
    }
    EACH (qp, trace->qps)
        if (qp->twin && qp->twin->twin != qp)
            qp->twin = NULL;
}

/* With no launcher to name the job, programs that ran at once are taken for one. */
static bool are_of_one_job(const struct call_part *a, const struct call_part *b)
{
    return text_is(a->session, b->session) || (*a->job && text_is(a->job, b->job)) ||
           (!*a->job && !*b->job && overlap(a, b, 0));
}

static const char *job_text(const struct call_part *part)
{
    return textf("%s on %s at %s%s%s", part->program, part->host, part->started,
                 *part->job ? ", in job " : "", part->job);
}

static int refuse_two(const struct call_part *a, const struct call_part *b, const char *why,
                      struct error *err)
{
    return error_set(err, -EINVAL,
                     "these are parts of different jobs, %s: %.200s (%.250s) and %.200s (%.250s); "
                     "give the parts of one job, and trace each into a folder of its own",
                     why, a->file, job_text(a), b->file, job_text(b));
}

/* A batch script's commands all have its job and rank. */
static int check_one_run(const struct call_trace *trace, struct error *err)
{
    g_autoptr(GHashTable) ranks = g_hash_table_new(g_str_hash, g_str_equal);

    EACH_IN (struct call_part, part, trace->parts) {
        const struct call_part *same = g_hash_table_lookup(ranks, part->name);

        if (same && !text_is(same->session, part->session) && !overlap(same, part, 0))
            return refuse_two(same, part, "which ran one after the other", err);
        g_hash_table_insert(ranks, (void *)part->name, part);
    }
    return 0;
}

static int check_one_job(const struct call_trace *trace, struct error *err)
{
    g_autoptr(GHashTable) reached = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) queue = g_ptr_array_new();
    struct call_part *first = trace->parts->pdata[0];

    g_hash_table_add(reached, first);
    g_ptr_array_add(queue, first);
    for (guint at = 0; at < queue->len && queue->len < trace->parts->len; at++) {
        const struct call_part *part = queue->pdata[at];

        EACH_IN (struct call_part, other, trace->parts)
            if (are_of_one_job(part, other) && g_hash_table_add(reached, other))
                g_ptr_array_add(queue, other);
        EACH_IN (const struct call_qp, qp, part->qps)
            if (qp->twin && g_hash_table_add(reached, qp->twin->part))
                g_ptr_array_add(queue, qp->twin->part);
    }
    EACH_IN (const struct call_part, part, trace->parts)
        if (!g_hash_table_contains(reached, part))
            return refuse_two(first, part, "which share no QP", err);
    return check_one_run(trace, err);
}

/* Returns whether a clock had to be moved. */
static bool order_first_messages(const struct call_trace *trace)
{
    bool moved = false;

    EACH (qp, trace->qps) {
        if (!qp->first_notice_ns || !qp->twin || !qp->twin->first_receive_ns || qp->part->dropped ||
            qp->twin->part == qp->part)
            continue;

        uint64_t sent_ns = qp->first_notice_ns + qp->part->behind_ns;

        if (sent_ns > qp->twin->first_receive_ns + qp->twin->part->behind_ns) {
            qp->twin->part->behind_ns = sent_ns - qp->twin->first_receive_ns;
            moved = true;
        }
    }
    return moved;
}

/*
 * Hosts' clocks may differ by more than the stretch that a replay is cut to. Each is put forward
 * until no message arrives before it was sent. Clocks that drift may never agree, and are left.
 */
static void set_clocks(const struct call_trace *trace)
{
    bool unsettled = true;

    for (int round = 0; unsettled && round < CLOCK_ROUNDS_MAX; round++)
        unsettled = order_first_messages(trace);
    EACH_IN (struct call_part, part, trace->parts) {
        uint64_t ns = part->behind_ns = unsettled ? 0 : part->behind_ns;

        part->last_ns += ns;
        part->ended_ns += part->ended_ns ? ns : 0;
        part->first_gap_ns = time_add(part->first_gap_ns, ns);
        for (struct call_thread *t = part->threads; t < part->threads + part->thread_count; t++) {
            t->first_post_ns += ns;
            t->last_post_ns += ns;
        }
    }
}

/* Whether its peer is on its own NIC. */
static bool loops_back(const struct call_qp *qp)
{
    return roce_ip_equal(&qp->text.own, &qp->text.peer);
}

/* Takes the key. */
static uint32_t node_for(struct call_trace *trace, GHashTable *known, char *key,
                         struct call_node node)
{
    void *number = g_hash_table_lookup(known, key);

    if (number) {
        g_free(key);
        return GPOINTER_TO_UINT(number) - 1;
    }
    g_array_append_val(trace->nodes, node);
    g_hash_table_insert(known, key, GUINT_TO_POINTER(trace->nodes->len));
    return trace->nodes->len - 1;
}

static void place_by_nic(struct call_trace *trace, GHashTable *known)
{
    char text[ROCE_IP_TEXT_MAX];

    EACH (qp, trace->qps)
        if (roce_ip_is_set(&qp->text.own))
            qp->node =
                node_for(trace, known, end_key(&qp->text.own, 0),
                         (struct call_node){ textf("%s %.16s", qp->part->host, qp->text.device),
                                             qp->text.own });
    EACH (qp, trace->qps)
        if (qp->node != NODE_NONE && roce_ip_is_set(&qp->text.peer) && !loops_back(qp))
            qp->peer_node =
                node_for(trace, known, end_key(&qp->text.peer, 0),
                         (struct call_node){ textf("%s", roce_ip_format(&qp->text.peer, text)),
                                             qp->text.peer });
}

/* A peer that was not traced, or is in the same process, is that process's second node. */
static uint32_t process_node(struct call_trace *trace, GHashTable *known,
                             const struct call_part *part, bool second)
{
    return node_for(
        trace, known, g_strdup_printf("%p %d", (const void *)part, second),
        (struct call_node){ .name = second ? textf("the peer of %s", part->name) : part->name });
}

static void place_by_process(struct call_trace *trace, GHashTable *known)
{
    EACH (qp, trace->qps)
        if (roce_ip_is_set(&qp->text.peer))
            qp->node = process_node(trace, known, qp->part,
                                    qp->twin && qp->twin->part == qp->part &&
                                        qp->twin->row.flow < qp->row.flow);
    EACH (qp, trace->qps)
        if (qp->node != NODE_NONE)
            qp->peer_node = qp->twin && qp->twin != qp ? qp->twin->node
                                                       : process_node(trace, known, qp->part, true);
}

int calls_link(struct call_trace *trace, struct error *err)
{
    g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct call_qp **end = &trace->qps;

    EACH_IN (const struct call_part, part, trace->parts)
        EACH_IN (struct call_qp, qp, part->qps) {
            *end = qp;
            end = &qp->next;
        }
    find_twins(trace);
    if (FIND(qp, trace->qps,
             roce_ip_is_set(&qp->text.own) && roce_ip_is_set(&qp->text.peer) && !loops_back(qp)))
        place_by_nic(trace, known);
    else
        place_by_process(trace, known);
    if (check_one_job(trace, err))
        return -EINVAL;
    set_clocks(trace);
    return 0;
}
