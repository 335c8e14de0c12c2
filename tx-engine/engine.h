/*
 * Prepares one lane's frames for one trial. Everything that can send or change what is sent is a
 * source with a time at which it is next due; the engine serves the earliest.
 */
#pragma once

#include <glib.h>

#include "common/plan/tamper.h"
#include "common/shm/stage.h"
#include "tx-engine/pacer.h"
#include "tx-engine/shapes.h"

#define LEAST_LEAD_NS (4 * NS_PER_US) /* that a NIC needs to fetch a frame */

struct engine;

struct tx_source {
    uint64_t due_ps;      /* or TIME_NEVER */
    struct tx_wire *wire; /* where it will send; NULL if it only changes state */
    bool stimulus;        /* it ends with the trial's duration, and yields to replies */
    bool finishes;        /* a stimulus that goes on after that, to finish what it has begun */
    bool is_stream;       /* streams take turns among themselves, without the engine */
    bool yields_lead;     /* it is committed late, so that replies need not wait behind it */
    /*
     * Acts once, at the departure that the pacer has admitted. It may go on for as long as its
     * departures come before the engine's `bound_ps`.
     */
    void (*serve)(struct engine *engine, struct tx_source *source, struct send_time departure);
};

struct engine {
    struct turn turn;
    struct stage *stage;
    const struct plan *plan;
    uint64_t start_ps, stop_ps;
    uint64_t bound_ps;         /* while a source is served: when another is due */
    uint64_t streams_bound_ps; /* the same, of those that are no stream */
    uint64_t virtual_lead_ns;  /* how far a turn reaches beyond its window of virtual time */
    struct tx_wire wires[HOST_PORTS_MAX];
    uint32_t wire_count;
    struct tx_source **sources; /* each is one allocation, which the engine frees */
    uint32_t source_count;

    struct inbox *inbox;
    struct tx_source *kept, *timers;
    struct reads *reads[HOST_PORTS_MAX];
    struct replies *replies; /* NULL unless the lane has a responder */
    struct tamper *tamper;
    struct spread *spread;        /* NULL unless the trial spreads flows */
    uint32_t links_down;          /* as those flows last saw them */
    struct requester *requesters; /* by flow */
    struct stream *streams[SCENARIO_GROUPS_MAX][HOST_PORTS_MAX];
    struct stream **stream_list;
    uint32_t stream_count;
    struct shape *shapes[SCENARIO_GROUPS_MAX]; /* by place */
    uint8_t pattern[TEMPLATE_PATTERN_BYTES];
};

/* Once the plan is loaded: it can answer ARP. */
struct engine *engine_open(struct stage *stage);

/* Once every end is bound. */
void engine_connect(struct engine *engine);

/* Once the start is known. */
void engine_start(struct engine *engine);

void engine_close(struct engine *engine);

/* Fills the batch with what may leave before `until_ns`. Returns when there is next work. */
uint64_t engine_prepare(struct engine *engine, struct batch *batch, uint64_t now_ns,
                        uint64_t until_ns);

/* How much later than others the source's frames are committed. */
static inline uint64_t engine_yielded_ps(const struct engine *engine,
                                         const struct tx_source *source)
{
    const struct control *control = engine->stage->control;
    uint64_t lead_ns = control->virtual_time ? engine->virtual_lead_ns : control->tester.lead_ns;

    return source && source->yields_lead ? ns_to_ps(excess_u64(lead_ns, LEAST_LEAD_NS)) : 0;
}

/* A zeroed source of `bytes` that begins with a struct tx_source and is never due. */
static inline void *engine_add_source(struct engine *engine, size_t bytes,
                                      const struct tx_source *source)
{
    struct tx_source *added = g_malloc0(bytes);

    engine->sources = g_renew(struct tx_source *, engine->sources, engine->source_count + 1);
    *added = *source;
    added->due_ps = TIME_NEVER;
    return engine->sources[engine->source_count++] = added;
}

static inline bool engine_owns(const struct engine *engine, uint32_t flow, enum side side)
{
    return plan_end_on_lane(&engine->plan->flows[flow].end[side], engine->stage->control->host,
                            engine->stage->lane);
}

static inline struct tx_wire *engine_wire(struct engine *engine, uint32_t flow, enum side side)
{
    return &engine->wires[engine->plan->flows[flow].end[side].device];
}

static inline const struct plan_group *engine_group(const struct engine *engine, uint32_t flow)
{
    return &engine->plan->groups[engine->plan->flows[flow].group];
}

/* The row of struct peer_table for a flow's requester. */
static inline uint16_t engine_peer_row(const struct engine *engine, uint32_t flow)
{
    return engine->stage->control->peers.row_of[flow][SIDE_REQUESTER];
}

static inline void engine_count(struct engine *engine, uint32_t flow, enum counter counter,
                                uint64_t amount)
{
    stage_count(engine->stage, engine_peer_row(engine, flow), counter, amount);
}

static inline bool engine_spreads(const struct engine *engine, uint32_t flow)
{
    return unlikely(engine->spread) && engine_group(engine, flow)->conf.spread;
}

/* A time of the plan on the host's clock. */
static inline uint64_t engine_time_ps(const struct engine *engine, uint64_t plan_ns)
{
    return time_add(engine->start_ps, ns_to_ps(plan_ns));
}
