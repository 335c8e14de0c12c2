/*
 * A trace's requests as a workload. A request waits for the latest completion and the latest
 * message that its thread took in since the QP's previous post. Its gap is the time since that post
 * in which the thread was not waiting for those. Time in a software NIC's post calls is the NIC's,
 * and counts for neither a gap nor a reaction.
 */
#include <errno.h>
#include <inttypes.h>

#include "analyzer/base/text.h"
#include "analyzer/draft/sources.h"
#include "common/machine/software_nic.h"
#include "common/util/array.h"

#define QP_TYPE_RC 2
#define QP_TYPE_UC 3

/* What one thread, or a whole process, has taken in at one node. */
struct intake {
    struct request_wait waits[WAIT_KINDS];
    uint64_t times_ns[WAIT_KINDS];
    uint64_t waited_ns;
};

struct last_post {
    uint64_t time_ns;
    const struct intake *intake;
    uint64_t waited_ns; /* of that intake, then */
};

struct drafting {
    struct draft *draft;
    GHashTable *intakes;    /* of the part that is being read, by thread and node */
    struct last_post *last; /* by the draft's QP */
    uint64_t start_ns, atomics;
    uint64_t held_ns, held_until_ns; /* by a software NIC, of that part */
};

/* By a clock that stands still while a software NIC holds the process. */
static uint64_t own_time_ns(const struct drafting *drafting, uint64_t time_ns)
{
    return max_u64(time_ns, drafting->held_until_ns) - drafting->held_ns;
}

static void note_hold(struct drafting *drafting, const struct call_event *post)
{
    uint64_t from_ns = max_u64(post->posted_ns, drafting->held_until_ns);

    if (!nic_is_software(post->qp->text.device) || post->returned_ns <= from_ns)
        return;
    drafting->held_ns += post->returned_ns - from_ns;
    drafting->held_until_ns = post->returned_ns;
}

static struct intake *intake_of(struct drafting *drafting, uint32_t thread, uint32_t node,
                                bool make)
{
    void *key = GSIZE_TO_POINTER((size_t)thread << 32 | node);
    struct intake *intake = g_hash_table_lookup(drafting->intakes, key);

    if (!intake && make)
        g_hash_table_insert(drafting->intakes, key, intake = g_new0(struct intake, 1));
    return intake;
}

static bool is_replayed(const struct draft *draft, const struct call_qp *qp)
{
    return qp && qp->draft_qp != DRAFT_NONE && draft_keeps(draft, draft_qp(draft, qp->draft_qp));
}

static void take_in(struct drafting *drafting, const struct call_event *event, enum wait_kind kind,
                    uint32_t qp, uint64_t count)
{
    const uint32_t owners[] = { event->thread, DRAFT_NONE };

    if (count > INT32_MAX)
        drafting->draft->until_ns = min_u64(drafting->draft->until_ns, event->row->time_ns - 1);
    for (size_t i = 0; i < ARRAY_SIZE(owners); i++) {
        struct intake *intake = intake_of(drafting, owners[i], event->qp->node, true);

        intake->waits[kind] = (struct request_wait){ qp, (uint32_t)count };
        intake->times_ns[kind] = own_time_ns(drafting, event->row->time_ns);
        intake->waited_ns +=
            min_u64(event->row->aux, excess_u64(event->row->time_ns, drafting->start_ns));
    }
}

/* A thread that never polls is served by another. */
static void take_post(struct drafting *drafting, const struct call_event *event)
{
    const struct call_qp *qp = event->qp;
    const struct intake *intake = intake_of(drafting, event->thread, qp->node, false)
                                      ?: intake_of(drafting, DRAFT_NONE, qp->node, true);
    struct last_post *last = &drafting->last[qp->draft_qp];
    uint64_t since_ns = max_u64(last->time_ns, drafting->start_ns), woken_ns = 0;
    uint64_t now_ns = own_time_ns(drafting, event->posted_ns);
    uint64_t passed_ns = excess_u64(now_ns, since_ns);
    uint64_t waited_ns = intake->waited_ns - (last->intake == intake ? last->waited_ns : 0);
    struct request_conf request = {
        .qp = qp->draft_qp,
        .verb = event->verb == VERB_ATOMIC ? REQUEST_READ : event->verb,
        .bytes = event->verb == VERB_ATOMIC ? ATOMIC_BYTES : (uint32_t)event->bytes,
    };

    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++) {
        if (intake->times_ns[kind] <= last->time_ns || intake->times_ns[kind] > now_ns)
            continue;
        request.waits[kind] = intake->waits[kind];
        woken_ns = max_u64(woken_ns, intake->times_ns[kind]);
    }
    request.reaction_ns = woken_ns ? now_ns - woken_ns : 0;
    request.gap_ns = passed_ns - (woken_ns ? min_u64(passed_ns, waited_ns) : 0);
    *last = (struct last_post){ now_ns, intake, intake->waited_ns };
    note_hold(drafting, event);
    drafting->atomics += event->verb == VERB_ATOMIC;
    drafting->draft->depth = (uint32_t)max_u64(drafting->draft->depth, qp->posted - qp->completed);
    draft_post(drafting->draft, request, event->posted_ns);
}

/* A message from a peer that is not replayed is not waited for, so that wait stays as a pause. */
static void take_event(void *context, struct call_event *event)
{
    struct drafting *drafting = context;
    const struct call_qp *qp = event->qp;

    if (event->kind == EVENT_RECEIVED && is_replayed(drafting->draft, qp->twin))
        take_in(drafting, event, WAIT_RECEIVED, qp->twin->draft_qp, qp->received);
    if (!is_replayed(drafting->draft, qp))
        return;
    if (event->kind == EVENT_POSTED)
        take_post(drafting, event);
    if (event->kind != EVENT_COMPLETED)
        return;
    take_in(drafting, event, WAIT_COMPLETED, qp->draft_qp, qp->completed);
    draft_complete(drafting->draft, qp->draft_qp, qp->completed, event->posted_ns,
                   event->row->time_ns);
}

/* Returns the requests that no QP of the draft carries. */
static uint64_t add_qps(struct draft *draft, const struct call_trace *trace)
{
    uint64_t others = 0, most_bytes = 0;

    EACH_OF (const struct call_node, node, trace->nodes)
        g_array_append_vals(draft->nodes, &(struct draft_node){ node->name, node->address, false },
                            1);
    EACH (qp, trace->qps) {
        qp->draft_qp = DRAFT_NONE;
        if (!qp->requests || qp->peer_node == NODE_NONE ||
            (qp->row.opcode != QP_TYPE_RC && qp->row.opcode != QP_TYPE_UC)) {
            others += qp->requests;
            continue;
        }
        qp->draft_qp =
            draft_add_qp(draft, (struct draft_qp){ qp->node, qp->peer_node, qp->row.tos >> 2U,
                                                   .bytes = qp->bytes });
        if (qp->bytes >= most_bytes && qp->row.wire_bytes) {
            most_bytes = qp->bytes;
            draft->mtu_bytes = qp->row.wire_bytes;
            draft->name = qp->part->program;
        }
    }
    return others;
}

static bool has_part(const struct draft *draft, const struct call_part *part)
{
    EACH_IN (const struct call_qp, qp, part->qps)
        if (is_replayed(draft, qp))
            return true;
    return false;
}

/* Past a dropped record, the counts of sender and receiver no longer match. */
static void survey_parts(struct drafting *drafting, const struct call_trace *trace)
{
    struct draft *draft = drafting->draft;
    bool cut_off = false;

    EACH_IN (const struct call_part, part, trace->parts) {
        if (!has_part(draft, part))
            continue;
        drafting->start_ns = min_u64(drafting->start_ns, calls_first_post_ns(part));
        draft->until_ns = min_u64(draft->until_ns, part->first_gap_ns);
        cut_off |= !part->ended_ns || (part->dropped && part->first_gap_ns == TIME_NEVER);
    }
    if (cut_off)
        draft_leave_out(draft, "The trace is cut off, so its end is missing.");
    if (draft->until_ns != TIME_NEVER)
        draft_leave_out(draft, "The replay ends where the trace first lacks records.");
}

int draft_from_calls(struct draft *draft, const struct call_trace *trace, struct error *err)
{
    const struct call_part *bypassing = calls_bypassing(trace);
    uint64_t others = add_qps(draft, trace);
    g_autoptr(GHashTable) intakes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct last_post *last = g_malloc0_n((size_t)draft->qps->len + 1, sizeof(*last));
    struct drafting drafting = { draft, intakes, last, .start_ns = TIME_NEVER };
    int rc = 0;

    draft->mtu_bytes = draft->mtu_bytes ? draft->mtu_bytes : ROCE_MTU_MAX;
    draft_choose_nodes(draft);
    survey_parts(&drafting, trace);
    EACH_IN (struct call_part, part, trace->parts) {
        if (has_part(draft, part) && (rc = calls_read(part, take_event, &drafting, err)))
            break;
        g_hash_table_remove_all(intakes);
        drafting.held_ns = drafting.held_until_ns = 0;
    }
    g_free(last);
    if (others)
        draft_leave_out(draft,
                        textf("%" PRIu64 " requests are left out, which were datagrams, stayed "
                              "within a NIC, or had no known RoCE peer.",
                              others));
    if (bypassing)
        draft_leave_out(draft,
                        "What went through mlx5 direct verbs was not traced, and is missing.");
    if (drafting.atomics)
        draft_leave_out(draft, "Atomics are replayed as READs of 8 bytes.");
    if (!rc && bypassing && !draft->entry_count)
        return error_set(err, -EINVAL, "the trace holds no request to replay: %s",
                         call_bypass_text(bypassing->with_cuda));
    if (!rc && !draft_finish(draft))
        return error_set(err, -EINVAL, "the trace holds no request to replay%s",
                         others ? ": only connected QPs with a RoCE peer can be"
                                : "; trace the side that sends too");
    return rc;
}
