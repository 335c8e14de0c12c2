/* A host's workers for one trial. Only the stage's own thread calls these. */
#pragma once

#include "tx-engine/verbs/worker.h"

#define CREW_LANE_RECORDS 64U

/* A log that is being merged. */
struct crew_lane {
    struct rte_ring *ring;
    uint32_t at, count;
    struct record records[CREW_LANE_RECORDS];
};

struct crew {
    struct workshop shop;
    struct stage *stage;
    const struct crew_engine *engine;
    void *engine_state;
    uint32_t count;
    struct worker *workers[SCENARIO_WORKERS_MAX];
    uint64_t wire_bytes[SCENARIO_GROUPS_MAX]; /* of a message */
    uint64_t queue_bytes;                     /* what their send queues hold */
    uint64_t logged_ns, dropped;
    struct crew_lane lanes[SCENARIO_WORKERS_MAX + 1]; /* the stage's own follows the workers' */
};

/* What takes the workers' steps. */
struct crew_engine {
    int (*start)(struct crew *crew, struct error *err);
    int (*poll)(struct crew *crew, struct window window, struct error *err);
    void (*stop)(struct crew *crew); /* also after a failed start, or none */
};

extern const struct crew_engine crew_threads, crew_model;

/* Leaves `*crew` NULL if the plan has no worker on this host. */
int crew_open(struct stage *stage, const struct driver_ops *ops, void *driver, struct crew **crew,
              struct error *err);

/* Stops the workers, whatever is in flight, and records what they did. Their QPs may then go. */
void crew_close(struct crew *crew);

/* Once the QPs are connected. The workers wait for crew_run(). */
int crew_arm(struct crew *crew, struct error *err);
void crew_run(struct crew *crew, uint64_t start_ns);

/* The stage has logged all of its own before the window. Positive if it should not nap. */
int crew_poll(struct crew *crew, struct window window, struct error *err);

/* crew_log.c: while there is a crew, the stage's own records are merged with the workers'. */
void crew_log(struct crew *crew, const struct record *record);

/* Records what no earlier record can follow any more, up to `time_ns`. Returns how many. */
uint32_t crew_log_release(struct crew *crew, uint64_t time_ns);

/* Records everything, for want of room or at the end. */
void crew_log_flush(struct crew *crew);

/* Starts an empty log over, so that its far pages stay untouched. No other thread may use it. */
void crew_log_rewind(struct rte_ring *log);

/* crew_model.c: the model's NICs complete every request, through the stage's one ring. */
void crew_model_deliver(struct crew *crew, const struct nic_completion *done);
