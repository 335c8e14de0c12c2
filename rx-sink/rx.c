/* Polls a lane's RX queues, timestamps their frames and merges them in order of time. */
#include "rx-sink/rx.h"

#include <stdlib.h>

#include <rte_ethdev.h>

#include "common/util/aligned.h"
#include "rx-sink/arrival.h"
#include "rx-sink/sink.h"

#define WALL_FRAMES_PER_POLL 512 /* then orders and the heartbeat get their turn */

struct rx_queue {
    struct arrival_clock arrival;
    uint16_t next, count;
    uint64_t head_ns; /* the time of frames[next], or TIME_NEVER */
    struct rte_mbuf *frames[ARRIVALS_MAX];
    struct arrivals arrivals;
};

struct rx {
    struct rx_queue queues[HOST_PORTS_MAX];
    uint64_t port_drops[HOST_PORTS_MAX]; /* at the trial's load */
    bool in_trial;
    struct sink sink;
};

static void refill(struct stage *stage, struct rx_queue *queue)
{
    /* Nobody else holds a received frame, so one that is whole needs no look before it goes. */
    if (unlikely(queue->arrivals.chained))
        rte_pktmbuf_free_bulk(queue->frames, queue->count);
    else if (queue->count)
        rte_mempool_generic_put(queue->frames[0]->pool, (void **)queue->frames, queue->count, NULL);
    queue->next = 0;
    queue->count = rte_eth_rx_burst(queue->arrival.port->id, (uint16_t)stage->lane, queue->frames,
                                    ARRIVALS_MAX);
    queue->head_ns = TIME_NEVER;
    if (!queue->count)
        return;
    arrivals_read(&queue->arrivals, &queue->arrival, stage, queue->frames, queue->count);
    queue->head_ns = queue->arrivals.times_ns[0];
}

/* Takes frames from one queue for as long as it is the earliest. */
static int take_run(struct stage *stage, struct rx_queue *queue, uint64_t others_ns)
{
    struct rx *rx = stage->self;
    uint8_t port = (uint8_t)(queue - rx->queues);
    uint16_t first = queue->next, end = others_ns == TIME_NEVER ? queue->count : first + 1;

    while (end < queue->count && queue->arrivals.times_ns[end] < others_ns)
        end++;
    if (rx->in_trial) {
        checker_note_poll(&rx->sink.checker, queue->count);
        sink_take(&rx->sink, port, &queue->arrivals, first, end);
    }
    for (uint32_t i = first; unlikely(stage->tap.spool) && i < end; i++) {
        tap_frame(&stage->tap, port, queue->frames[i], queue->arrivals.times_ns[i]);
        tap_spill(&stage->tap);
    }
    queue->next = end;
    if (end == queue->count)
        refill(stage, queue);
    else
        queue->head_ns = queue->arrivals.times_ns[end];
    return end - first;
}

static struct rx_queue *earliest(struct rx *rx, uint32_t ports, uint64_t *others_ns)
{
    struct rx_queue *best = &rx->queues[0];

    *others_ns = TIME_NEVER;
    for (struct rx_queue *queue = best + 1; queue < rx->queues + ports; queue++) {
        *others_ns = min_u64(*others_ns, max_u64(queue->head_ns, best->head_ns));
        if (queue->head_ns < best->head_ns)
            best = queue;
    }
    return best->head_ns == TIME_NEVER ? NULL : best;
}

static int rx_poll(struct stage *stage, struct window window, struct error *err)
{
    const struct control *control = stage->control;
    struct rx *rx = stage->self;
    struct rx_queue *queue;
    uint64_t others_ns;
    int taken = 0;

    (void)err;
    /* tx may be running this same window, so what we tell it must belong to the next. */
    rx->sink.event_ns = max_u64(rx->sink.event_ns, window.until_ns);
    for (uint32_t port = 0; port < control->port_count; port++)
        if (rx->queues[port].head_ns == TIME_NEVER)
            refill(stage, &rx->queues[port]);
    while ((control->virtual_time || taken < WALL_FRAMES_PER_POLL) &&
           (queue = earliest(rx, control->port_count, &others_ns)))
        taken += take_run(stage, queue, others_ns);
    if (rx->in_trial) {
        sink_advance(&rx->sink, window.now_ns);
        sink_flush(&rx->sink);
        stage->wake_ns = rx->sink.timer_ns;
    }
    return taken;
}

/*
 * A pcap port reports the losses of the process that asks. The primary reads a PCI port's, which
 * mlx5 tells to no secondary.
 */
static void read_port_drops(struct stage *stage, bool count)
{
    struct rx *rx = stage->self;

    for (uint32_t port = 0; !stage->lane && port < stage->control->port_count; port++) {
        struct rte_eth_stats stats;

        if (stage->control->ports[port].has_descriptors ||
            rte_eth_stats_get(stage->control->ports[port].id, &stats))
            continue;
        uint64_t drops = stats.imissed + stats.rx_nombuf;

        if (count)
            stage_count(stage, port, COUNTER_PORT_RX_DROPS, drops - rx->port_drops[port]);
        rx->port_drops[port] = drops;
    }
}

static int rx_enter(struct stage *stage, enum phase phase, struct error *err)
{
    struct rx *rx = stage->self;

    if (phase == PHASE_LOAD) {
        sink_close(&rx->sink);
        /* What the last trial left on the model's rings is not this one's. */
        if (stage->control->virtual_time)
            rx_poll(stage, (struct window){ 0, 0 }, err);
        read_port_drops(stage, false);
        rx->in_trial = true;
        sink_open(&rx->sink, stage);
    }
    if (phase == PHASE_CONNECT && rx->sink.guard)
        qp_table_connect(&rx->sink.table, rx->sink.plan);
    if (phase == PHASE_RUN)
        rx->sink.start_ns = stage->control->trial.start_ns;
    if (phase == PHASE_DRAIN && rx->in_trial) {
        read_port_drops(stage, true);
        rx->in_trial = false;
    }
    return 0;
}

static int rx_attach(struct stage *stage, struct error *err)
{
    struct rx *rx = stage->self = aligned_new_lines(sizeof(struct rx));

    (void)err;
    for (uint32_t port = 0; port < stage->control->port_count; port++)
        rx->queues[port] = (struct rx_queue){ .arrival.port = &stage->control->ports[port],
                                              .head_ns = TIME_NEVER };
    return 0;
}

static void rx_detach(struct stage *stage)
{
    struct rx *rx = stage->self;

    for (uint32_t port = 0; port < stage->control->port_count; port++)
        rte_pktmbuf_free_bulk(rx->queues[port].frames, rx->queues[port].count);
    sink_close(&rx->sink);
    free(rx);
}

const struct stage_ops rx_stage = {
    .name = "rx",
    .kind = STAGE_RX,
    .attach = rx_attach,
    .enter = rx_enter,
    .poll = rx_poll,
    .detach = rx_detach,
};
