/*
 * Turns the times at which frames are due into departures, and realises them on a port: by send
 * timestamps, by filler frames that keep the wire full, or by the clock.
 */
#pragma once

#include <rte_mbuf_dyn.h>

#include "tx-engine/batch.h"
#include "tx-engine/templates.h"

#define FILLER_WIRE_MIN (ETHER_FRAME_MIN + ETHER_OVERHEAD_BYTES)
#define FILLER_WIRE_MAX (1514U + ETHER_OVERHEAD_BYTES)
#define FILLER_HEADER_MAX 18

/* One lane's view of a port. */
struct tx_wire {
    uint64_t free_ps; /* the end of the last frame planned */
    uint64_t next_ps; /* the earliest that anything is due on it */
    enum pacer pacer;
    uint8_t index;
    uint8_t filler_bytes, filler[FILLER_HEADER_MAX]; /* none until a flow is connected by it */
    const struct shm_port *port;
    struct templates templates;
};

/* The batch being prepared, and the stretch of time that it may cover. */
struct turn {
    struct batch *batch;
    uint64_t now_ps, until_ps;
    uint64_t link_bps;
    bool may_wait; /* `send` can wait for a release time: not so in virtual time */
    struct shm_timestamps timestamps;
};

struct send_time {
    uint64_t at_ps;
    uint64_t late_ps; /* behind the plan, because we came too late */
};

/* One, from the end of the wire's last frame. Its next template must be ready. */
void pacer_send_filler(struct turn *turn, struct tx_wire *wire, uint32_t wire_bytes);

/* Sends fillers towards `due_ps`; true once less than the smallest frame remains to fill. */
bool pacer_fill(struct turn *turn, struct tx_wire *wire, uint64_t due_ps);

/* Fillers come in whole bytes and have a least size, so a frame may leave a little early. */
uint64_t pacer_reachable_ps(const struct turn *turn, const struct tx_wire *wire, uint64_t at_ps);

static inline uint64_t pacer_departure_ps(const struct turn *turn, const struct tx_wire *wire,
                                          uint64_t due_ps)
{
    uint64_t at_ps = max_u64(max_u64(due_ps, wire->free_ps), turn->now_ps);

    if (wire->pacer == PACER_FILLER && at_ps > wire->free_ps)
        return pacer_reachable_ps(turn, wire, at_ps);
    return at_ps;
}

/*
 * A port that is faster than the link sends back-to-back frames sooner than planned. So its batch
 * waits for its first frame, and ends one step later.
 */
static inline bool pacer_hold_back(struct turn *turn, const struct tx_wire *wire, uint64_t at_ps)
{
    struct batch *batch = turn->batch;

    if (batch_is_empty(batch))
        batch->release_ns = at_ps / PS_PER_NS;
    turn->until_ps = min_u64(turn->until_ps, max_u64(turn->now_ps, ns_to_ps(batch->release_ns)) +
                                                 ns_to_ps(wire->port->send_step_ns));
    return at_ps < turn->until_ps;
}

/* Whether a frame that is due then may join this batch, and when it would leave. */
static inline bool pacer_admit(struct turn *turn, struct tx_wire *wire, uint64_t due_ps,
                               struct send_time *departure)
{
    uint64_t at_ps = pacer_departure_ps(turn, wire, due_ps);

    departure->late_ps = excess_u64(at_ps, max_u64(due_ps, wire->free_ps));
    if (unlikely(at_ps >= turn->until_ps))
        return false;
    if (wire->pacer == PACER_FILLER) {
        if (!pacer_fill(turn, wire, at_ps))
            return false;
    } else if (wire->pacer == PACER_CLOCK && unlikely(wire->port->outruns_link)) {
        if (!pacer_hold_back(turn, wire, at_ps))
            return false;
    } else if (wire->pacer == PACER_CLOCK &&
               at_ps >= max_u64(wire->free_ps, turn->now_ps) + PS_PER_NS) {
        /* Neither due nor back to back: it can only lead a batch that waits for it. */
        if (!turn->may_wait || !batch_is_empty(turn->batch))
            return false;
        turn->batch->release_ns = at_ps / PS_PER_NS;
    }
    departure->at_ps = at_ps;
    return likely(!batch_is_full(turn->batch) && templates_ready(&wire->templates));
}

/* Whether a frame can join the batch to leave at `at_ps`, with nothing for the pacer to do. */
static inline bool pacer_is_free_at(const struct tx_wire *wire, uint64_t at_ps)
{
    return wire->pacer == PACER_TIMESTAMP ||
           (at_ps == wire->free_ps && wire->pacer == PACER_CLOCK && !wire->port->outruns_link);
}

/* pacer_admit() for a frame that must also leave before `bound_ps`, which is within the turn. */
static __rte_always_inline bool pacer_admit_before(struct turn *turn, struct tx_wire *wire,
                                                   uint64_t due_ps, uint64_t bound_ps,
                                                   struct send_time *departure)
{
    uint64_t planned_ps = max_u64(due_ps, wire->free_ps), at_ps = max_u64(planned_ps, turn->now_ps);

    if (at_ps >= bound_ps)
        return false;
    if (unlikely(!pacer_is_free_at(wire, at_ps)))
        return pacer_admit(turn, wire, due_ps, departure);
    *departure = (struct send_time){ at_ps, at_ps - planned_ps };
    return !batch_is_full(turn->batch) && templates_ready(&wire->templates);
}

static inline uint64_t pacer_ticks(const struct port_clock *clock, uint64_t time_ns)
{
    int64_t since = (int64_t)(time_ns - clock->base_ns);

    if (clock->ns_per_tick != 1)
        since = (int64_t)((double)since / clock->ns_per_tick);
    return clock->base_ticks + (uint64_t)since;
}

static inline void pacer_set_timestamp(const struct turn *turn, const struct tx_wire *wire,
                                       struct rte_mbuf *frame, uint64_t time_ns)
{
    frame->ol_flags = turn->timestamps.tx_flag;
    *RTE_MBUF_DYNFIELD(frame, (size_t)turn->timestamps.offset, uint64_t *) =
        pacer_ticks(&wire->port->clock, time_ns);
}

/*
 * A timestamp costs an mlx5 queue an entry of its own, so a frame that follows the last one back to
 * back gets none. The first of each batch keeps the port in step with the clock.
 */
static inline bool pacer_needs_timestamp(const struct turn *turn, const struct tx_wire *wire,
                                         uint64_t at_ps)
{
    return at_ps > wire->free_ps || wire->port->outruns_link ||
           !(turn->batch->port_mask >> wire->index & 1);
}

/* Puts the wire's next template, now holding a frame at `offset`, into the batch. */
static inline void pacer_commit(struct turn *turn, struct tx_wire *wire, uint32_t offset,
                                uint32_t frame_bytes, uint64_t at_ps, uint64_t wire_ps)
{
    struct rte_mbuf *frame = templates_take(&wire->templates, offset, frame_bytes);
    struct batch *batch = turn->batch;

    if (wire->pacer == PACER_TIMESTAMP && pacer_needs_timestamp(turn, wire, at_ps))
        pacer_set_timestamp(turn, wire, frame, at_ps / PS_PER_NS);
    else if (wire->pacer == PACER_TIMESTAMP)
        frame->ol_flags = 0;
    wire->free_ps = at_ps + wire_ps;
    batch->port_mask |= 1U << wire->index;
    batch->ports[batch->frame_count] = wire->index;
    batch->frames[batch->frame_count++] = frame;
}

/* The same for a frame whose time on the wire is not at hand. */
static inline void pacer_commit_any(struct turn *turn, struct tx_wire *wire, uint32_t offset,
                                    uint32_t frame_bytes, uint64_t at_ps)
{
    pacer_commit(turn, wire, offset, frame_bytes, at_ps,
                 ether_wire_ps(ether_wire_bytes(frame_bytes), turn->link_bps));
}
