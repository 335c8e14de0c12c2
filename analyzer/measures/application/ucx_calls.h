/* UCX's puts, gets and flushes, by worker and endpoint. */
#pragma once

#include "analyzer/measures/application/job.h"
#include "analyzer/measures/host/layer.h"
#include "common/trace/call_record.h"

#define SMALL_BYTES 4096U /* a message whose round trip, and not its size, sets its time */
#define ONE_BY_ONE_MIN 16U

/* Either UCX's calls or the verbs below them can show it. */
static inline struct finding one_by_one_finding(const char *rank, const char *evidence,
                                                const char *remedy)
{
    return (struct finding){
        .role = ROLE_HOST,
        .device = rank,
        .key = "host.one_by_one",
        .layer = layer_names[LAYER_COMPLETION].key,
        .summary = "flushes small messages one by one, so that each costs a round trip",
        .evidence = evidence,
        .remedy = remedy
    };
}

enum ucx_operation {
    UCX_PUT,
    UCX_GET,
    UCX_FLUSH,
    UCX_OPERATIONS
};

struct ucx_calls {
    struct layer layers[UCX_OPERATIONS]; /* from the call to the completion */
    GPtrArray *endpoints;
    GHashTable *known; /* those of the current process */
    uint64_t failed;
};

/* All zero is empty. Each process's rows come together. */
void ucx_calls_take(struct ucx_calls *calls, const char *rank, const struct record *row);
void ucx_calls_end_process(struct ucx_calls *calls);

/* Adds `ucx` to the member `application`, a table, and any finding. */
void ucx_calls_report(const struct ucx_calls *calls, json_t *application, struct result *result);
void ucx_calls_close(struct ucx_calls *calls);
