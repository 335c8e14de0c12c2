/* Times UCX's put, get and flush. Our callback takes the place of the program's, and calls that. */
#include <pthread.h>
#include <stdlib.h>

#include "logger/preload/objects.h"
#include "logger/preload/symbols.h"
#include "logger/preload/thread.h"
#include "logger/preload/ucx_abi.h"

/* An endpoint, or a worker. */
struct ucx_handle {
    struct object object;
    uint32_t endpoint; /* both count from 1 */
    uint16_t worker;
};

/* Its callback may come on another thread, even before its call has returned. */
struct operation {
    struct record row; /* with the time of the call */
    ucx_callback *callback;
    void *user_data;
    struct ucx_request *request; /* under the lock, as is the next */
    bool completed;
};

struct ucx_request {
    struct object object;
    struct operation *_Atomic operation; /* while it is under way */
};

static struct object_table endpoints, workers, requests;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t endpoint_count, worker_count;
/* Most calls complete at once, and leave theirs for the next. */
static __thread struct operation *unused __attribute__((tls_model("initial-exec")));

static struct ucx_handle *worker_of(const void *address)
{
    struct ucx_handle *own = object_provide(&workers, address, sizeof(*own));

    if (own && !own->worker)
        own->worker = (uint16_t)++worker_count;
    return own;
}

EXPORTED ucx_status ucp_ep_create(void *worker, const void *parameters, void **endpoint)
{
    ucx_status status = REAL(ucp_ep_create)(worker, parameters, endpoint);
    const struct ucx_handle *parent = status ? NULL : worker_of(worker);
    struct ucx_handle *own = parent ? object_provide(&endpoints, *endpoint, sizeof(*own)) : NULL;

    if (own) {
        own->endpoint = ++endpoint_count;
        own->worker = parent->worker;
    }
    return status;
}

/* An endpoint that UCX made itself, for a peer that connected, counts as endpoint 0 of worker 0. */
static inline struct record call_row(enum call_ucx what, const void *handle, size_t bytes)
{
    const struct ucx_handle *own =
        what == CALL_UCX_WORKER_FLUSH ? worker_of(handle) : object_find(&endpoints, handle);

    return (struct record){ .time_ns = ticks(),
                            .flow = own ? own->endpoint : 0,
                            .psn = (uint32_t)min_u64(bytes, UINT32_MAX),
                            .wire_bytes = own ? own->worker : 0,
                            .opcode = (uint8_t)what };
}

static inline void put_row(struct record row, enum call_kind kind, ucx_status status)
{
    uint64_t now = ticks();

    row.aux = excess_u64(now, row.time_ns);
    row.time_ns = now;
    row.kind = (uint8_t)kind;
    row.syndrome = (uint8_t)(status < 0 ? -status : 0);
    row.flags = status == UCX_IN_PROGRESS ? 0 : CALL_COMPLETE;
    thread_put(thread_record(), row);
    thread_publish();
}

static void complete(void *request, ucx_status status, void *context)
{
    struct operation *operation = context;

    pthread_mutex_lock(&lock);

    struct operation was = *operation;

    operation->completed = true;
    if (was.request)
        was.request->operation = NULL;
    pthread_mutex_unlock(&lock);
    if (was.request)
        free(operation);
    put_row(was.row, CALL_UCX_DONE, status);
    if (was.callback)
        was.callback(request, status, was.user_data);
}

/* One call of the program. */
struct call {
    struct record row;
    struct operation *operation; /* NULL: only the call itself is timed */
    struct ucx_parameters ours;
};

/* Returns the parameters to pass on. Only those members of `given` exist that its mask names. */
static inline const struct ucx_parameters *begin(struct call *call, struct record row,
                                                 const struct ucx_parameters *given)
{
    call->row = row;
    call->operation = NULL;
    if (given->mask & UCX_HAS_UNKNOWN ||
        !(call->operation = unused ? unused : malloc(sizeof(*unused))))
        return given;
    unused = NULL;
    *call->operation = (struct operation){
        .row = row,
        .callback = given->mask & UCX_HAS_CALLBACK ? given->callback : NULL,
        .user_data = given->mask & UCX_HAS_USER_DATA ? given->user_data : NULL,
    };
    call->ours = (struct ucx_parameters){
        .mask = given->mask | UCX_HAS_CALLBACK | UCX_HAS_USER_DATA,
        .flags = given->flags,
        .request = given->request,
        .callback = complete,
        .datatype = given->datatype,
        .user_data = call->operation,
        .memory_type = given->mask & UCX_HAS_MEMORY_TYPE ? given->memory_type : 0,
        .memory_handle = given->mask & UCX_HAS_MEMORY_HANDLE ? given->memory_handle : NULL,
    };
    return &call->ours;
}

/* Returns whether the callback is still to come, and now owns the operation. */
static bool follow(struct operation *operation, const void *request)
{
    struct ucx_request *own = object_provide(&requests, request, sizeof(*own));

    pthread_mutex_lock(&lock);

    bool pending = !operation->completed;

    if (pending && own) {
        operation->request = own;
        own->operation = operation;
    }
    pthread_mutex_unlock(&lock);
    return pending;
}

static inline void *finish(struct call *call, void *answer)
{
    put_row(call->row, CALL_UCX, ucx_status_of(answer));
    if (!call->operation || (ucx_is_request(answer) && follow(call->operation, answer)))
        return answer;
    if (unused) /* a callback has made a call of its own meanwhile */
        free(unused);
    unused = call->operation;
    return answer;
}

/* The program no longer wants its callback, but we want ours. */
EXPORTED void ucp_request_free(void *request)
{
    struct ucx_request *own = object_find(&requests, request);
    struct operation *operation = NULL;

    if (own && own->operation) {
        pthread_mutex_lock(&lock);
        if ((operation = own->operation))
            operation->callback = NULL;
        pthread_mutex_unlock(&lock);
    }
    (operation ? REAL(ucp_request_release) : REAL(ucp_request_free))(request);
}

EXPORTED void *ucp_put_nbx(UCX_TRANSFER, const struct ucx_parameters *given)
{
    struct call call;

    given = begin(&call, call_row(CALL_UCX_PUT, endpoint, bytes), given);
    return finish(&call, REAL(ucp_put_nbx)(endpoint, buffer, bytes, address, key, given));
}

EXPORTED void *ucp_get_nbx(UCX_TRANSFER, const struct ucx_parameters *given)
{
    struct call call;

    given = begin(&call, call_row(CALL_UCX_GET, endpoint, bytes), given);
    return finish(&call, REAL(ucp_get_nbx)(endpoint, buffer, bytes, address, key, given));
}

EXPORTED void *ucp_ep_flush_nbx(void *endpoint, const struct ucx_parameters *given)
{
    struct call call;

    given = begin(&call, call_row(CALL_UCX_FLUSH, endpoint, 0), given);
    return finish(&call, REAL(ucp_ep_flush_nbx)(endpoint, given));
}

EXPORTED void *ucp_worker_flush_nbx(void *worker, const struct ucx_parameters *given)
{
    struct call call;

    given = begin(&call, call_row(CALL_UCX_WORKER_FLUSH, worker, 0), given);
    return finish(&call, REAL(ucp_worker_flush_nbx)(worker, given));
}

EXPORTED ucx_status ucp_ep_flush(void *endpoint)
{
    struct record row = call_row(CALL_UCX_FLUSH, endpoint, 0);
    ucx_status status = REAL(ucp_ep_flush)(endpoint);

    put_row(row, CALL_UCX, status);
    return status;
}

EXPORTED ucx_status ucp_worker_flush(void *worker)
{
    struct record row = call_row(CALL_UCX_WORKER_FLUSH, worker, 0);
    ucx_status status = REAL(ucp_worker_flush)(worker);

    put_row(row, CALL_UCX, status);
    return status;
}

/*
 * UCX builds the older calls on those above. Where it was linked with -Bsymbolic-functions its own
 * calls would pass us by, so we do the same here. A UCX without them is not traced.
 */
#define WITH(function)                                                                             \
    (&(struct ucx_parameters){ .mask = (function) ? UCX_HAS_CALLBACK : 0, .callback = (function) })

static ucx_status forget(void *answer)
{
    if (ucx_is_request(answer))
        ucp_request_free(answer);
    return ucx_status_of(answer);
}

static bool is_too_old(void)
{
    static _Atomic int age; /* 0: not known */

    if (!age)
        age = symbol_find("ucp_worker_flush_nbx") && symbol_find("ucp_put_nbx") ? 1 : 2;
    return age == 2;
}

EXPORTED void *ucp_put_nb(UCX_TRANSFER, ucx_callback *callback)
{
    return is_too_old() ? REAL(ucp_put_nb)(endpoint, buffer, bytes, address, key, callback)
                        : ucp_put_nbx(endpoint, buffer, bytes, address, key, WITH(callback));
}

EXPORTED void *ucp_get_nb(UCX_TRANSFER, ucx_callback *callback)
{
    return is_too_old() ? REAL(ucp_get_nb)(endpoint, buffer, bytes, address, key, callback)
                        : ucp_get_nbx(endpoint, buffer, bytes, address, key, WITH(callback));
}

EXPORTED ucx_status ucp_put_nbi(UCX_TRANSFER)
{
    if (is_too_old())
        return REAL(ucp_put_nbi)(endpoint, buffer, bytes, address, key);
    return forget(ucp_put_nb(endpoint, buffer, bytes, address, key, NULL));
}

EXPORTED ucx_status ucp_get_nbi(UCX_TRANSFER)
{
    if (is_too_old())
        return REAL(ucp_get_nbi)(endpoint, buffer, bytes, address, key);
    return forget(ucp_get_nb(endpoint, buffer, bytes, address, key, NULL));
}

EXPORTED void *ucp_ep_flush_nb(void *endpoint, unsigned flags, ucx_callback *callback)
{
    return is_too_old() ? REAL(ucp_ep_flush_nb)(endpoint, flags, callback)
                        : ucp_ep_flush_nbx(endpoint, WITH(callback));
}

EXPORTED void *ucp_worker_flush_nb(void *worker, unsigned flags, ucx_callback *callback)
{
    return is_too_old() ? REAL(ucp_worker_flush_nb)(worker, flags, callback)
                        : ucp_worker_flush_nbx(worker, WITH(callback));
}
