/*
 * Spread flows, shared by deal.c, which deals their messages to their QPs, and paths.c,
 * which follows what becomes of those. A QP sends only what it has been dealt, through its port's
 * stream like any other.
 */
#pragma once

#include "tx-engine/engine.h"
#include "tx-engine/spread/port_choice.h"

/* One QP of a spread flow. Its messages count from 0. */
struct spread_path {
    uint64_t done;        /* acknowledged in full */
    uint64_t dealt;       /* it may send all below this */
    uint64_t moved_below; /* those below were moved after it began them, and are repeats */
    uint64_t heard;       /* the requester's `acked`, when last seen */
    uint32_t room;        /* for outstanding messages: the depth, or less after it has joined */
    uint32_t timeouts;    /* since it was last acknowledged */
    bool unplugged;       /* a link at one of its ends is down */
    bool failed;
};

/* One spread flow: plan_group_paths() QPs in a row. */
struct spread_bundle {
    uint64_t fresh; /* messages that it has yet to begin */
    uint64_t moved; /* taken from a path, and waiting for another */
    bool queued;
};

/* A group's bundles on this lane take turns at the group's rate. */
struct dealer {
    struct tx_source source;
    const struct plan_group *group;
    const struct stream *stream; /* any of the group's: all have the same pace */
    uint64_t next_ps, stop_ps;
    bool paused; /* by a rate of 0 */
    uint32_t head, tail, mask;
    uint32_t ready[]; /* a ring of bundles, by their first flow */
};

struct spread {
    struct port_loads ports, peers; /* the latter by the peer's port */
    struct dealer *dealers[SCENARIO_GROUPS_MAX];
    /* By row of struct peer_table: how many QPs from that port to that address are silent, and how
     * many of those have also used up their retries. */
    uint32_t silent[PEERS_MAX], exhausted[PEERS_MAX];
    bool gave_up;
    struct spread_flow {
        struct spread_path path;
        struct spread_bundle bundle; /* in a bundle's first flow */
    } flows[];
};

static inline uint32_t spread_first_flow(const struct engine *engine, uint32_t flow)
{
    const struct plan_group *group = engine_group(engine, flow);

    return flow - (flow - group->first_flow) % plan_group_paths(group);
}

static inline bool spread_is_ours(const struct engine *engine, uint32_t flow)
{
    return engine_group(engine, flow)->conf.spread && engine_owns(engine, flow, SIDE_REQUESTER);
}

static inline void dealer_note_due(struct dealer *dealer)
{
    dealer->source.due_ps = dealer->head != dealer->tail ? dealer->next_ps : TIME_NEVER;
}

/* What has moved is sent even after the group has stopped. */
static inline bool dealer_has_work(const struct engine *engine, const struct dealer *dealer,
                                   const struct spread_bundle *bundle, uint64_t time_ps)
{
    return bundle->moved || (bundle->fresh && !dealer->paused &&
                             time_ps < min_u64(dealer->stop_ps, engine->stop_ps));
}

static inline void dealer_enqueue(struct dealer *dealer, struct spread_bundle *bundle,
                                  uint32_t first)
{
    bundle->queued = true;
    dealer->ready[dealer->tail++ & dealer->mask] = first;
}

/* wake.c: the flow's bundle may be able to send again. */
void spread_wake(struct engine *engine, uint32_t flow, uint64_t time_ps);
void spread_wake_group(struct engine *engine, const struct plan_group *group, uint64_t time_ps);
void spread_wake_all(struct engine *engine, uint64_t time_ps);

/* paths.c */
bool path_is_open(const struct engine *engine, uint32_t flow);
/* Lets the QP send one more message. Returns false if that is a repeat. */
bool path_deal(struct engine *engine, uint32_t flow, uint64_t time_ps);
/* For a bundle with no open path: ends the trial unless one may still come back. */
void paths_check_any_left(struct engine *engine, uint32_t first_flow, uint64_t time_ps);
