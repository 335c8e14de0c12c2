#include "analyzer/measures/application/traced.h"

#include <inttypes.h>

#include "analyzer/measures/application/scaling.h"
#include "common/util/array.h"

#define BURST_PAUSE_NS (20 * NS_PER_US)
#define FRINGE_PARTS 1000 /* set-up and teardown each move less than one such part of the bytes */
#define FRINGE_REQUESTS 32U
#define HOLDS_SHARE 0.5

struct traced_thread {
    uint64_t last_ns; /* when it last came out of verbs */
    uint64_t batch, burst;
    uint64_t from_ns, until_ns; /* its first post and last call in the main phase */
};

struct traced_process {
    struct traced *traced;
    const struct call_part *part;
    uint32_t index;
    struct job_rank *rank;
    struct traced_thread *threads;
    struct scaling *scaling;
    uint64_t all_requests, all_bytes, posted_bytes;
    uint64_t teardown_ns; /* the main phase lasts from the rank's first_ns until then */
    uint64_t waited_ns;   /* by all its threads so far */
    uint64_t under_way, lone_writes, received;
    double lone_ns; /* their time, from post to completion */
};

/* NULL for a QP that has no one peer. */
static struct job_pair *pair_of(const struct traced_process *process,
                                const struct call_event *event)
{
    struct call_qp *qp = event->qp;
    bool reads = event->verb == REQUEST_READ;

    if (!qp->pairs[reads] && qp->peer_node != NODE_NONE)
        qp->pairs[reads] =
            job_pair(&process->traced->job, process->index, reads ? qp->peer_node : qp->node,
                     reads ? qp->node : qp->peer_node);
    return qp->pairs[reads];
}

static void end_run(struct layer *layer, uint64_t *count)
{
    if (*count)
        layer_add(layer, *count);
    *count = 0;
}

/*
 * A few small requests at either end set up and tear down. The seconds between them and the work
 * would pass for time above verbs, so a rank's time is divided up only between the two.
 */
static void follow_phase(struct traced_process *process, const struct call_event *post)
{
    struct job_rank *rank = process->rank;
    uint64_t few =
        min_u64(max_u64(FRINGE_REQUESTS, process->all_requests / 100), process->all_requests / 4);
    uint64_t little_bytes = process->all_bytes / FRINGE_PARTS;

    if (!rank->first_ns &&
        (rank->requests >= few || process->posted_bytes + post->bytes >= little_bytes))
        rank->first_ns = post->posted_ns;
    else if (rank->first_ns && rank->requests + few >= process->all_requests &&
             process->posted_bytes + little_bytes > process->all_bytes)
        process->teardown_ns = min_u64(process->teardown_ns, post->posted_ns);
    rank->requests++;
    process->posted_bytes += post->bytes;
}

/* Whether what began then belongs to the main phase. If so, that lasts until `end_ns` at least. */
static bool extend_phase(struct traced_process *process, uint32_t thread, uint64_t began_ns,
                         uint64_t end_ns)
{
    struct job_rank *rank = process->rank;

    if (!rank->first_ns || began_ns < rank->first_ns || began_ns >= process->teardown_ns)
        return false;
    process->threads[thread].until_ns = end_ns;
    rank->last_ns = max_u64(rank->last_ns, end_ns);
    return true;
}

static void take_call(struct traced_process *process, struct traced_thread *thread,
                      const struct call_event *event)
{
    struct traced *traced = process->traced;
    uint64_t above_ns = excess_u64(event->posted_ns, thread->last_ns);

    end_run(&traced->layers[LAYER_BATCH], &thread->batch);
    if (above_ns > BURST_PAUSE_NS)
        end_run(&traced->counts[TRACED_BURST], &thread->burst);
    if (event->posted_ns > process->part->threads[event->thread].first_post_ns) {
        layer_add(&traced->layers[LAYER_QUEUE], above_ns);
        scaling_spend(process->scaling, LAYER_QUEUE, above_ns);
    }
    layer_add(&traced->layers[LAYER_POST], event->row->aux);
}

static void take_post(struct traced_process *process, struct traced_thread *thread,
                      struct call_event *event)
{
    struct traced *traced = process->traced;
    struct job_pair *pair = pair_of(process, event);

    follow_phase(process, event);
    if (extend_phase(process, event->thread, event->posted_ns, event->returned_ns)) {
        thread->from_ns = thread->from_ns ? thread->from_ns : event->posted_ns;
        process->rank->post_ns += event->row->flags & CALL_FIRST ? (double)event->row->aux : 0;
    }
    scaling_post(process->scaling, event->row);
    if (event->row->flags & CALL_FIRST)
        take_call(process, thread, event);
    thread->batch++;
    thread->burst++;
    thread->last_ns = event->returned_ns;
    traced->end_ns = max_u64(traced->end_ns, event->returned_ns);
    traced->job.qps += event->qp->posted == 1;
    traced->job.requests++;
    traced->job.bytes += event->bytes;
    traced->job.by_verb[event->verb]++;
    layer_add(&traced->counts[TRACED_SIZE], event->bytes);
    layer_add(&traced->counts[TRACED_DEPTH], event->qp->posted - event->qp->completed);
    series_add(&traced->bytes, excess_u64(event->posted_ns, traced->start_ns), event->bytes);
    if (pair)
        job_pair_post(pair, event->posted_ns, event->bytes);
    if (pair && (event->row->flags | event->qp->row.flags) & CALL_SIGNALLED)
        pair->awaited = pair->requests;
    event->mark = process->waited_ns;
    process->under_way++;
}

static void take_completion(struct traced_process *process, const struct call_event *event)
{
    const struct record *row = event->row;
    struct job_pair *pair = pair_of(process, event);
    uint64_t took_ns = excess_u64(row->time_ns, event->returned_ns);
    bool in_phase = extend_phase(process, event->thread, event->posted_ns, row->time_ns);

    process->rank->completion_ns += in_phase ? (double)min_u64(row->aux, took_ns) : 0;
    process->traced->end_ns = max_u64(process->traced->end_ns, row->time_ns);
    scaling_spend(process->scaling, LAYER_COMPLETION, min_u64(row->aux, took_ns));
    layer_add(&process->traced->layers[LAYER_COMPLETION], took_ns);
    process->traced->completed += event->requests;
    if (in_phase && process->under_way == 1 && event->verb == REQUEST_WRITE &&
        event->bytes <= SMALL_BYTES) {
        process->lone_writes++;
        process->lone_ns +=
            (double)(event->returned_ns - event->posted_ns + min_u64(row->aux, took_ns));
    }
    if (!pair)
        return;

    uint64_t service_ns =
        job_pair_complete(pair, event->posted_ns, row->time_ns, event->requests, event->bytes);

    pair->watched_ns +=
        (double)min_u64(service_ns, process->waited_ns - max_u64(event->mark, pair->done_mark));
    pair->done_mark = process->waited_ns;
}

static void take_event(void *context, struct call_event *event)
{
    struct traced_process *process = context;
    struct traced_thread *thread = &process->threads[event->thread];
    struct traced *traced = process->traced;
    const struct record *row = event->row;
    struct job_rank *rank = process->rank;

    if (event->kind == EVENT_POSTED)
        take_post(process, thread, event);
    else if (event->kind == EVENT_FAILED)
        job_fail(&traced->job, rank->name, event->qp->node, row->syndrome);
    else if (row->kind == CALL_UCX || row->kind == CALL_UCX_DONE)
        ucx_calls_take(&traced->ucx, rank->name, row);
    traced->refused += row->kind == CALL_POST && row->syndrome;
    if (event->kind == EVENT_COMPLETED || event->kind == EVENT_RECEIVED) {
        process->waited_ns += row->aux;
        end_run(&traced->counts[TRACED_BURST], &thread->burst);
        thread->last_ns = row->time_ns;
    }
    if (event->kind == EVENT_COMPLETED)
        take_completion(process, event);
    if (event->kind == EVENT_RECEIVED &&
        extend_phase(process, event->thread, row->time_ns, row->time_ns))
        rank->peer_ns += (double)min_u64(row->aux, excess_u64(row->time_ns, rank->first_ns));
    process->received += event->kind == EVENT_RECEIVED;
    process->under_way -=
        event->kind == EVENT_POSTED ? 0 : min_u64(event->requests, process->under_way);
}

/* A thread that only polls waits in place of those that post, whose time then runs to the end. */
static void settle_threads(struct traced_process *process)
{
    const struct call_part *part = process->part;
    struct job_rank *rank = process->rank;
    bool has_poller = false;

    for (size_t i = 0; i < part->thread_count; i++)
        has_poller |= !process->threads[i].from_ns && process->threads[i].until_ns;
    for (size_t i = 0; i < part->thread_count; i++) {
        end_run(&process->traced->layers[LAYER_BATCH], &process->threads[i].batch);
        end_run(&process->traced->counts[TRACED_BURST], &process->threads[i].burst);
        if (process->threads[i].from_ns)
            rank->thread_ns +=
                (double)excess_u64(has_poller ? rank->last_ns : process->threads[i].until_ns,
                                   process->threads[i].from_ns);
    }
    rank->post_ns = fmin(rank->post_ns, rank->thread_ns);
    rank->completion_ns = fmin(rank->completion_ns, rank->thread_ns - rank->post_ns);
    rank->peer_ns = fmin(rank->peer_ns, rank->thread_ns - rank->post_ns - rank->completion_ns);
}

/* A ping-pong waits for each answer by its nature. */
static void judge_lone_writes(const struct traced_process *process, struct result *result)
{
    const struct job_rank *rank = process->rank;
    uint64_t answers = process->received;

    EACH_IN (const struct call_qp, qp, process->part->qps)
        answers += qp->twin ? qp->twin->plain_writes : 0;
    if (process->lone_writes < ONE_BY_ONE_MIN || 2 * process->lone_writes < rank->requests ||
        2 * answers >= process->lone_writes || process->lone_ns < HOLDS_SHARE * rank->thread_ns)
        return;
    result_finding(
        result,
        one_by_one_finding(
            rank->name,
            textf("%" PRIu64 " of its %" PRIu64 " requests were WRITEs of at most %s that it "
                  "waited for alone, which took %.0f%% of its time. The trace shows no "
                  "answer to them.",
                  process->lone_writes, rank->requests, quantity(SMALL_BYTES, "bytes"),
                  100 * fmin(process->lone_ns / rank->thread_ns, 1)),
            "Keep several under way, and ask for a completion only on the last."));
}

static uint32_t busiest_node(const struct call_part *part)
{
    const struct call_qp *busiest = NULL;

    EACH_IN (const struct call_qp, qp, part->qps)
        busiest = qp->node != NODE_NONE && (!busiest || qp->bytes > busiest->bytes) ? qp : busiest;
    return busiest ? busiest->node : NODE_NONE;
}

static int measure_part(struct traced *traced, struct call_part *part, uint32_t index,
                        struct result *result, struct error *err)
{
    g_autofree struct traced_thread *threads =
        g_malloc0_n(part->thread_count + 1, sizeof(*threads));
    struct traced_process process = { traced,
                                      part,
                                      index,
                                      job_rank(&traced->job, index),
                                      threads,
                                      .scaling = scaling_open(part),
                                      .teardown_ns = TIME_NEVER };

    *process.rank = (struct job_rank){ .name = part->name, .node = busiest_node(part) };
    EACH_IN (const struct call_qp, qp, part->qps) {
        process.all_requests += qp->requests;
        process.all_bytes += qp->bytes;
    }
    process.rank->bytes = process.all_bytes;

    int rc = calls_read(part, take_event, &process, err);
    const char *stalled_gain = scaling_close(process.scaling, result);

    settle_threads(&process);
    /* UCX's own account, which comes later, says more. */
    if (!traced->ucx.known || !g_hash_table_size(traced->ucx.known))
        judge_lone_writes(&process, result);
    ucx_calls_end_process(&traced->ucx);
    traced->stalled_gain = traced->stalled_gain ? traced->stalled_gain : stalled_gain;
    traced->received += process.received;
    return rc;
}

int traced_measure(struct traced *traced, const struct call_trace *trace, struct result *result,
                   struct error *err)
{
    int rc = 0;

    job_open(&traced->job);
    g_array_set_size(traced->job.ranks, trace->parts->len);
    for (guint i = 0; i < trace->nodes->len; i++)
        g_ptr_array_add(traced->job.nodes,
                        (void *)g_array_index(trace->nodes, struct call_node, i).name);
    traced->start_ns = TIME_NEVER;
    for (guint i = 0; i < trace->parts->len; i++)
        traced->start_ns = min_u64(traced->start_ns, calls_first_post_ns(trace->parts->pdata[i]));
    for (guint i = 0; !rc && i < trace->parts->len; i++)
        rc = measure_part(traced, trace->parts->pdata[i], i, result, err);
    return rc;
}
