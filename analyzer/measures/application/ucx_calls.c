#include "analyzer/measures/application/ucx_calls.h"

#include <inttypes.h>

#include "common/util/array.h"

#define ROWS_MAX 256U
#define MATTERS_SHARE 0.25

/* Endpoint 0 stands for the worker itself, and takes its flushes. */
struct ucx_endpoint {
    const char *rank;
    uint32_t worker, number;
    struct ucx_endpoint *parent; /* the worker's */
    uint64_t calls[UCX_OPERATIONS], timed[UCX_OPERATIONS], bytes;
    double took_ns[UCX_OPERATIONS];
    uint64_t unflushed, epoch; /* puts; the latter counts the worker's flushes that it has seen */
    /* Only of a worker, over all its endpoints: */
    uint64_t puts, put_bytes, open_puts, lone_flushes, first_ns, last_ns;
    double spent_ns;
};

static struct ucx_endpoint *endpoint_of(struct ucx_calls *calls, const char *rank, uint32_t worker,
                                        uint32_t number)
{
    void *key = GSIZE_TO_POINTER((size_t)worker << 32 | number);
    struct ucx_endpoint *own = g_hash_table_lookup(calls->known, key);

    if (own)
        return own;
    own = g_new(struct ucx_endpoint, 1);
    *own = (struct ucx_endpoint){ .rank = rank, .worker = worker, .number = number };
    own->parent = number ? endpoint_of(calls, rank, worker, 0) : own;
    g_hash_table_insert(calls->known, key, own);
    g_ptr_array_add(calls->endpoints, own);
    return own;
}

static void count_call(struct ucx_endpoint *own, enum ucx_operation operation,
                       const struct record *row)
{
    struct ucx_endpoint *worker = own->parent;

    if (own->epoch != worker->calls[UCX_FLUSH])
        own->unflushed = 0;
    own->epoch = worker->calls[UCX_FLUSH];
    own->calls[operation]++;
    own->bytes += row->psn;
    if (operation == UCX_PUT) {
        worker->first_ns = worker->puts++ ? worker->first_ns : row->time_ns - row->aux;
        worker->put_bytes += row->psn;
        worker->open_puts++;
        own->unflushed++;
    } else if (operation == UCX_FLUSH) {
        uint64_t covered = own == worker ? worker->open_puts : own->unflushed;

        /* A flush is for one put alone only if no other endpoint has puts under way. */
        worker->lone_flushes += covered == 1 && worker->open_puts == 1;
        worker->open_puts -= covered;
        own->unflushed = 0;
    }
}

void ucx_calls_take(struct ucx_calls *calls, const char *rank, const struct record *row)
{
    enum ucx_operation operation = row->opcode < UCX_FLUSH ? row->opcode : UCX_FLUSH;

    if (!calls->endpoints) {
        calls->endpoints = g_ptr_array_new_with_free_func(g_free);
        calls->known = g_hash_table_new(NULL, NULL);
    }

    struct ucx_endpoint *own = endpoint_of(calls, rank, row->wire_bytes, row->flow);

    calls->failed += row->syndrome != 0;
    if (row->syndrome)
        return;
    if (row->kind == CALL_UCX)
        count_call(own, operation, row);
    if (!(row->flags & CALL_COMPLETE))
        return;
    layer_add(&calls->layers[operation], row->aux);
    own->timed[operation]++;
    own->took_ns[operation] += (double)row->aux;
    own->parent->spent_ns += own->parent->puts && operation != UCX_GET ? (double)row->aux : 0;
    own->parent->last_ns = row->time_ns;
}

void ucx_calls_end_process(struct ucx_calls *calls)
{
    if (calls->known)
        g_hash_table_remove_all(calls->known);
}

static double mean_ns(const struct ucx_endpoint *own, enum ucx_operation operation)
{
    return round(own->took_ns[operation] / (double)own->timed[operation]);
}

/* A worker's flush covers the puts of all its endpoints. */
static double puts_per_flush(const struct ucx_endpoint *own)
{
    double flushes = (double)own->calls[UCX_FLUSH];

    return own == own->parent
               ? (double)own->puts / flushes
               : (double)own->calls[UCX_PUT] / (flushes + (double)own->parent->calls[UCX_FLUSH]);
}

static void judge_worker(const struct ucx_endpoint *worker, struct result *result)
{
    double share =
        fmin(worker->spent_ns / (double)max_u64(worker->last_ns - worker->first_ns, 1), 1);

    if (worker->lone_flushes < ONE_BY_ONE_MIN || 2 * worker->lone_flushes < worker->puts ||
        worker->put_bytes > SMALL_BYTES * worker->puts || share < MATTERS_SHARE)
        return;
    result_finding(
        result,
        one_by_one_finding(
            worker->rank,
            textf("On UCX worker %u, %" PRIu64 " of %" PRIu64 " puts, of %s on average, "
                  "had a flush to themselves. Puts and flushes took %.0f%% of the time.",
                  worker->worker, worker->lone_flushes, worker->puts,
                  quantity(round((double)worker->put_bytes / (double)worker->puts), "bytes"),
                  100 * share),
            "Flush once after many puts; where only their order matters, use a fence."));
}

static void tabulate(const struct ucx_endpoint *own, json_t *rows, json_t *list)
{
    double ratio = round(100 * puts_per_flush(own)) / 100;

    json_array_append_new(
        rows, json_pack("[siooIIIoooo]", own->rank, own->worker,
                        own->number ? json_integer(own->number) : json_string("all"),
                        json_integer((json_int_t)own->bytes), (json_int_t)own->calls[UCX_PUT],
                        (json_int_t)own->calls[UCX_GET], (json_int_t)own->calls[UCX_FLUSH],
                        number_json(ratio), number_json(mean_ns(own, UCX_PUT)),
                        number_json(mean_ns(own, UCX_GET)), number_json(mean_ns(own, UCX_FLUSH))));
    json_array_append_new(
        list,
        json_pack("{ss si si sI sI sI sI so* so* so* so*}", "rank", own->rank, "worker",
                  own->worker, "endpoint", own->number, "bytes", (json_int_t)own->bytes, "puts",
                  (json_int_t)own->calls[UCX_PUT], "gets", (json_int_t)own->calls[UCX_GET],
                  "flushes", (json_int_t)own->calls[UCX_FLUSH], "puts_per_flush",
                  finite_json(ratio), "put_ns", finite_json(mean_ns(own, UCX_PUT)), "get_ns",
                  finite_json(mean_ns(own, UCX_GET)), "flush_ns",
                  finite_json(mean_ns(own, UCX_FLUSH))));
}

void ucx_calls_report(const struct ucx_calls *calls, json_t *application, struct result *result)
{
    if (!calls->endpoints)
        return;

    uint64_t totals[UCX_OPERATIONS] = { 0 }, bytes = 0;
    json_t *list = json_array();
    json_t *rows = result_table(
        result, "UCX by worker and endpoint",
        json_pack("[[ss][ss][ss][ss][ss][ss][ss][ss][ss][ss][ss]]", "process", "", "worker", "",
                  "endpoint", "", "data", "bytes", "puts", "", "gets", "", "flushes", "",
                  "puts a flush", "", "mean put", "ns", "mean get", "ns", "mean flush", "ns"));

    EACH_IN (const struct ucx_endpoint, own, calls->endpoints) {
        for (enum ucx_operation operation = 0; operation < UCX_OPERATIONS; operation++)
            totals[operation] += own->calls[operation];
        bytes += own->bytes;
        if (own == own->parent)
            judge_worker(own, result);
        if (json_array_size(list) < ROWS_MAX &&
            own->calls[UCX_PUT] + own->calls[UCX_GET] + own->calls[UCX_FLUSH])
            tabulate(own, rows, list);
    }
    json_object_set_new(application, "ucx",
                        json_pack("{sI sI sI sI sI so* so}", "puts", (json_int_t)totals[UCX_PUT],
                                  "gets", (json_int_t)totals[UCX_GET], "flushes",
                                  (json_int_t)totals[UCX_FLUSH], "bytes", (json_int_t)bytes,
                                  "failed", (json_int_t)calls->failed, "puts_per_flush",
                                  finite_json((double)totals[UCX_PUT] / (double)totals[UCX_FLUSH]),
                                  "endpoints", list));
    if (calls->failed)
        result_warning(result,
                       textf("%" PRIu64 " UCX calls failed or were refused; they are not counted.",
                             calls->failed));
}

void ucx_calls_close(struct ucx_calls *calls)
{
    g_clear_pointer(&calls->endpoints, g_ptr_array_unref);
    g_clear_pointer(&calls->known, g_hash_table_unref);
}
