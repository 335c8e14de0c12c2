/* A host's workers for one trial. Only the stage's own thread calls these. */
#pragma once

#include "tx-engine/verbs/workers/worker.h"

#define LOG_READER_RECORDS 64U

/* A log that is being merged. */
struct log_reader {
    struct rte_ring *ring;
    uint32_t at, count;
    struct record records[LOG_READER_RECORDS];
};

struct worker_pool {
    struct worker_context context;
    struct stage *stage;
    const struct worker_runner *runner;
    void *runner_state;
    uint32_t count;
    struct worker *workers[SCENARIO_WORKERS_MAX];
    uint64_t wire_bytes[SCENARIO_GROUPS_MAX]; /* of a message */
    uint64_t queue_bytes;                     /* what their send queues hold */
    uint64_t logged_ns, dropped;
    struct log_reader readers[SCENARIO_WORKERS_MAX + 1]; /* the stage's own follows the workers' */
};

/* What takes the workers' steps: threads, or a simulation in virtual time. */
struct worker_runner {
    int (*start)(struct worker_pool *pool, struct error *err);
    int (*poll)(struct worker_pool *pool, struct window window, struct error *err);
    void (*stop)(struct worker_pool *pool); /* also after a failed start, or none */
};

extern const struct worker_runner runner_threads, runner_virtual_time;

/* NULL if the plan has no worker on this host. */
struct worker_pool *worker_pool_open(struct stage *stage, const struct driver_ops *ops,
                                     void *driver);

/* Stops the workers, whatever is in flight, and records what they did. Their QPs may then go. */
void worker_pool_close(struct worker_pool *pool);

/* Once the QPs are connected. The workers wait for worker_pool_run(). */
int worker_pool_arm(struct worker_pool *pool, struct error *err);
void worker_pool_run(struct worker_pool *pool, uint64_t start_ns);

/* Rings every bell. */
static inline void worker_pool_wake(struct worker_pool *pool)
{
    for (uint32_t i = 0; i < pool->count; i++) {
        bell_ring(&pool->workers[i]->business_bell);
        bell_ring(&pool->workers[i]->submit_bell);
    }
}

/* The stage has logged all of its own before the window. Positive if it should not nap. */
int worker_pool_poll(struct worker_pool *pool, struct window window, struct error *err);

/* log.c: while there is a pool, the stage's own records are merged with the workers'. */
void worker_pool_log(struct worker_pool *pool, const struct record *record);

/* Records up to `time_ns`, or as far as every worker has logged. Returns how many. */
uint32_t worker_pool_log_release(struct worker_pool *pool, uint64_t time_ns);

/* Records everything, for want of room or at the end. */
void worker_pool_log_flush(struct worker_pool *pool);

/* Starts an empty log over, so that its far pages stay untouched. No other thread may use it. */
void worker_pool_log_rewind(struct rte_ring *log);

/* virtual_time.c: the model's NICs complete every request, through the stage's one ring. */
void worker_pool_deliver(struct worker_pool *pool, const struct nic_completion *done);
