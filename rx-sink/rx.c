/* Polls a lane's RX queues, timestamps their frames and merges them in order of time. */
#include "rx-sink/rx.h"

#include <errno.h>
#include <stdlib.h>

#include <rte_ethdev.h>
#include <rte_mbuf_dyn.h>

#include "rx-sink/sink.h"

#define BURST 64U
#define WALL_FRAMES_PER_POLL 512 /* then orders and the heartbeat get their turn */

struct rx_queue {
    struct shm_port *port;
    uint16_t next, count;
    uint64_t polled_ns, sighted_ns, latest_ns;
    uint64_t head_ns; /* the time of frames[next], or TIME_NEVER */
    struct rte_mbuf *frames[BURST];
};

struct rx {
    struct rx_queue queues[HOST_PORTS_MAX];
    uint64_t port_drops[HOST_PORTS_MAX]; /* at the trial's load */
    bool in_trial;
    struct sink sink;
};

static uint64_t ticks_of(const struct control *control, const struct rte_mbuf *frame)
{
    return *RTE_MBUF_DYNFIELD(frame, (size_t)control->timestamps.offset, const uint64_t *);
}

static uint64_t stamped_ns(const struct control *control, const struct rx_queue *queue)
{
    const struct rte_mbuf *frame = queue->frames[queue->next];
    const struct port_clock *clock = &queue->port->clock;

    if (!(frame->ol_flags & control->timestamps.rx_flag) || !queue->port->rx_timestamps)
        return queue->polled_ns;

    int64_t since = (int64_t)(ticks_of(control, frame) - clock->base_ticks);
    uint64_t base_ns = clock->base_ns;

    if (clock->ns_per_tick != 1)
        since = (int64_t)((double)since * clock->ns_per_tick);
    return since < -(int64_t)base_ns ? 0 : base_ns + (uint64_t)since;
}

/* A NIC's clock is moved to follow its drift, and may be wrong; the primary reports by how much. */
static uint64_t arrival_ns(const struct control *control, struct rx_queue *queue)
{
    uint64_t time_ns = stamped_ns(control, queue);

    if (!queue->port->has_descriptors)
        return time_ns;
    queue->latest_ns = max_u64(queue->latest_ns, min_u64(time_ns, queue->polled_ns));
    return queue->latest_ns;
}

/* The burst's last frame has waited least. */
static void note_sighting(const struct control *control, struct rx_queue *queue)
{
    const struct rte_mbuf *frame = queue->frames[queue->count - 1];
    struct sightings *sightings = &queue->port->sightings;
    uint32_t count = atomic_load_explicit(&sightings->count, memory_order_relaxed);

    if (queue->polled_ns < queue->sighted_ns + SIGHTING_GAP_NS ||
        !(frame->ol_flags & control->timestamps.rx_flag))
        return;
    queue->sighted_ns = queue->polled_ns;
    sightings->kept[count % SIGHTINGS_KEPT] =
        (struct sighting){ ticks_of(control, frame), queue->polled_ns };
    atomic_store_explicit(&sightings->count, count + 1, memory_order_release);
}

static void refill(struct stage *stage, struct rx_queue *queue)
{
    rte_pktmbuf_free_bulk(queue->frames, queue->count);
    queue->next = 0;
    queue->count = rte_eth_rx_burst(queue->port->id, (uint16_t)stage->lane, queue->frames, BURST);
    queue->head_ns = TIME_NEVER;
    if (!queue->count)
        return;
    queue->polled_ns = control_now_ns(stage->control);
    if (queue->port->has_descriptors && !stage->lane)
        note_sighting(stage->control, queue);
    queue->head_ns = arrival_ns(stage->control, queue);
}

static void tap_received(struct stage *stage, uint8_t port, const struct rte_mbuf *frame,
                         uint64_t time_ns)
{
    tap_frame(&stage->tap, port, frame, time_ns);
    tap_spill(&stage->tap);
}

/* Takes frames from one queue for as long as it is the earliest. */
static int take_run(struct stage *stage, struct rx_queue *queue, uint64_t others_ns)
{
    struct rx *rx = stage->self;
    uint8_t port = (uint8_t)(queue - rx->queues);
    int taken = 0;

    do {
        const struct rte_mbuf *frame = queue->frames[queue->next++];

        taken++;
        if (queue->next + 2 < queue->count)
            rte_prefetch0(rte_pktmbuf_mtod(queue->frames[queue->next + 2], void *));
        if (rx->in_trial)
            sink_frame(&rx->sink, port, rte_pktmbuf_mtod(frame, const uint8_t *), frame->data_len,
                       queue->head_ns);
        if (unlikely(stage->tap.spool))
            tap_received(stage, port, frame, queue->head_ns);
        if (queue->next == queue->count) {
            refill(stage, queue);
            break;
        }
        queue->head_ns = arrival_ns(stage->control, queue);
    } while (queue->head_ns < others_ns);
    return taken;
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

/* Asked here because a pcap port reports the losses of the process that asks. */
static void read_port_drops(struct stage *stage, bool count)
{
    struct rx *rx = stage->self;

    for (uint32_t port = 0; !stage->lane && port < stage->control->port_count; port++) {
        struct rte_eth_stats stats;

        if (rte_eth_stats_get(stage->control->ports[port].id, &stats))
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
        return sink_open(&rx->sink, stage, err);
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
    struct rx *rx = stage->self = calloc(1, sizeof(*rx));

    if (!rx)
        return error_set(err, -ENOMEM, "out of memory");
    for (uint32_t port = 0; port < stage->control->port_count; port++)
        rx->queues[port] =
            (struct rx_queue){ .port = &stage->control->ports[port], .head_ns = TIME_NEVER };
    return 0;
}

static void rx_detach(struct stage *stage)
{
    struct rx *rx = stage->self;

    if (!rx)
        return;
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
