/* The model's edge: between DPDK's rings and the fabric. */
#include "primary/model/model.h"

#include <errno.h>

#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>
#include <rte_ring.h>

#include "common/shm/template_state.h"
#include "primary/model/fabric.h"
#include "primary/model/tap.h"
#include "primary/model/world.h"

#define BURST 32U
#define TX_QUEUE_FRAMES 512U

struct model {
    struct control *control;
    struct fabric *fabric; /* NULL until the first trial */
    bool pfc;
    bool awaits_rx;                           /* frames are due that found no room */
    struct link_counts counted[FABRIC_NODES]; /* in earlier trials: no count starts again from 0 */
    struct model_taps taps;
    uint32_t loads; /* of trials */
};

struct model *model_open(struct control *control)
{
    struct model *model = g_new0(struct model, 1);

    model->control = control;
    return model;
}

void model_close(struct model *model)
{
    if (!model)
        return;
    fabric_close(model->fabric);
    model_taps_close(&model->taps);
    g_free(model);
}

static uint64_t *timestamp_of(const struct model *model, struct rte_mbuf *mbuf)
{
    return RTE_MBUF_DYNFIELD(mbuf, (size_t)model->control->timestamps.offset, uint64_t *);
}

/* It lies where a NIC's driver keeps a received frame's hash. Each trial has new payloads. */
static uint8_t *unread_left_of(const struct model *model, struct rte_mbuf *template)
{
    if (template->hash.fdir.hi != model->loads) {
        template->hash.fdir.hi = model->loads;
        template->hash.fdir.lo = 0;
    }
    return (uint8_t *)&template->hash.fdir.lo;
}

/* The latest frame of a ring, as tx planned it. One with no timestamp follows the one before. */
struct ring_progress {
    uint64_t start_ps, end_ps;
    struct wire_time wire_time;
};

static void take_frame(struct model *model, uint32_t port, uint32_t lane, struct rte_mbuf *mbuf,
                       struct ring_progress *progress)
{
    bool timed = mbuf->ol_flags & model->control->timestamps.tx_flag;
    uint64_t start_ns = timed ? *timestamp_of(model, mbuf) : 0;

    progress->start_ps = timed ? ns_to_ps(start_ns) : progress->end_ps;
    progress->end_ps =
        progress->start_ps + wire_time_ps(&progress->wire_time,
                                          ether_wire_bytes(rte_pktmbuf_data_len(mbuf)),
                                          model->control->plan.link_bps);
    if (model->fabric)
        fabric_send(model->fabric, port, lane, rte_pktmbuf_mtod(mbuf, const uint8_t *),
                    rte_pktmbuf_data_len(mbuf), start_ns, unread_left_of(model, mbuf));
    template_set(mbuf, TEMPLATE_FREE);
}

/* Its time, its headers and its ICRC. */
static inline void prefetch_frame(const struct model *model, struct rte_mbuf *mbuf)
{
    const char *frame = rte_pktmbuf_mtod(mbuf, const char *);

    rte_prefetch0(timestamp_of(model, mbuf));
    rte_prefetch0(frame);
    rte_prefetch0(frame + RTE_CACHE_LINE_SIZE - 1);
    rte_prefetch0(frame + rte_pktmbuf_data_len(mbuf) - 1);
}

/* After each burst the fabric runs as far as that reaches, but not beyond `until_ns`. */
static void take_ring(struct model *model, uint32_t port, uint32_t lane, uint64_t until_ns)
{
    struct rte_ring *ring = model->control->ports[port].to_model[lane];
    void *mbufs[BURST];
    struct ring_progress progress = { 0 };
    unsigned count;

    while ((count = rte_ring_dequeue_burst(ring, mbufs, BURST, NULL))) {
        for (unsigned i = 0; i < count; i++)
            prefetch_frame(model, mbufs[i]);
        for (unsigned i = 0; i < count; i++)
            take_frame(model, port, lane, mbufs[i], &progress);
        if (until_ns)
            fabric_run(model->fabric, min_u64(progress.start_ps / PS_PER_NS, until_ns));
    }
}

/* The last ring that has frames need not be taken whole, and so its packets stay in the cache. */
static void take_frames(struct model *model, uint64_t until_ns)
{
    const struct control *control = model->control;
    uint32_t last_port = HOST_PORTS_MAX, last_lane = 0;

    for (uint32_t port = 0; port < control->port_count; port++) {
        for (uint32_t lane = 0; lane < control->tester.lanes; lane++) {
            const struct rte_ring *ring = control->ports[port].to_model[lane];

            if (!ring || rte_ring_empty(ring))
                continue;
            if (last_port < HOST_PORTS_MAX)
                take_ring(model, last_port, last_lane, 0);
            last_port = port;
            last_lane = lane;
        }
    }
    if (last_port < HOST_PORTS_MAX)
        take_ring(model, last_port, last_lane, until_ns);
}

int model_load(struct model *model, const struct model_conf *conf, struct error *err)
{
    struct control *control = model->control;
    int rc = model_taps_open(&model->taps, &conf->tap, control->nics, err);

    if (rc)
        return rc;
    for (uint32_t i = 0; model->fabric && i < FABRIC_NODES; i++)
        fabric_count(model->fabric, i, &model->counted[i]);
    fabric_close(model->fabric);
    model->fabric = NULL;
    take_frames(model, 0); /* what the last trial left must not enter this one */
    model->loads++;
    model->awaits_rx = false;
    model->fabric = fabric_open(conf, &control->plan, control->nics, control->nic_count);
    fabric_tap(model->fabric, conf->tap.nic_mask,
               (struct fabric_tap){ model_taps_write, &model->taps });
    model->pfc = conf->pfc;
    control->model_host =
        (struct model_host){ conf->host, conf->alike_nics, .tester = conf->tester };
    /* Only a frame that carries its time can be handed over early. */
    if (control->tester.pacer != PACER_AUTO && control->tester.pacer != PACER_TIMESTAMP)
        control->model_host.tester.lead_ns = 0;
    return 0;
}

static bool has_discarded(const struct link_counts *before, const struct link_counts *after)
{
    for (uint32_t i = 0; i < PAUSE_PRIORITIES; i++)
        if (after->rx[i].discards != before->rx[i].discards)
            return true;
    return false;
}

json_t *model_snapshots(const struct model *model, const struct host_conf *host)
{
    json_t *snapshots = NULL;

    for (uint32_t i = 0; model->fabric && i < FABRIC_NODES; i++) {
        struct link_counts after = model->counted[i];
        bool is_nic = i >= HOST_PORTS_MAX;

        if (!fabric_count(model->fabric, i, &after) ||
            !(model->pfc || has_discarded(&model->counted[i], &after)))
            continue;
        snapshots = snapshots ? snapshots : json_array();
        json_array_append_new(
            snapshots,
            counts_snapshot(is_nic ? host->nics[i - HOST_PORTS_MAX].name : host->ports[i].name,
                            is_nic, &model->counted[i], &after));
    }
    return snapshots;
}

int model_drain(struct model *model, struct stage *stage, struct error *err)
{
    for (uint32_t port = 0; model->fabric && port < model->control->port_count; port++)
        slot_count(stage->slot, COUNTER_PORT_RX_DROPS, fabric_take_missed(model->fabric, port));
    return model_taps_flush(&model->taps, err);
}

uint64_t model_hold_lanes(struct model *model, uint32_t *blocked)
{
    struct control *control = model->control;
    uint64_t frame_ps = ether_wire_ps(control->plan.mtu_bytes, control->plan.link_bps);
    uint64_t span_ns = TIME_NEVER;

    *blocked = 0;
    for (uint32_t lane = 0; model->pfc && lane < control->tester.lanes; lane++) {
        struct lane_backlog backlog = fabric_backlog(model->fabric, lane);
        uint64_t unseen_ns = PORT_COMPLETION_NS + ps_to_ns(frame_ps);

        control->model_host.overdue_ns[lane] = excess_u64(backlog.overdue_ns, unseen_ns);
        if (!control->model_host.overdue_ns[lane])
            continue;
        *blocked |= (uint32_t)(backlog.frames >= TX_QUEUE_FRAMES) << lane;
        span_ns = max_u64(ps_to_ns(TX_QUEUE_FRAMES / 2 * frame_ps), 1);
    }
    /* Not 0, since the trial must end even if rx has gone. */
    return model->awaits_rx ? 1 : span_ns;
}

void model_cut_ports(struct model *model, uint32_t ports)
{
    fabric_cut_ports(model->fabric, ports);
}

void model_take_commands(struct model *model)
{
    struct rte_ring *ring = model->control->nic_commands;
    struct nic_command command;

    while (ring && rte_ring_dequeue_elem(ring, &command, sizeof(command)) == 0) {
        if (command.time_ns) /* by its host's clock */
            command.time_ns += model->control->model_host.tester.clock_offset_ns;
        if (model->fabric)
            fabric_command(model->fabric, &command);
    }
}

/* Returns 0, -ENOBUFS when the ring or the pool is full, or -EMSGSIZE. */
static int deliver_frame(struct model *model, uint32_t port, const struct packet *packet)
{
    struct rte_ring *ring = model->control->ports[port].from_model[packet->lane];
    struct rte_mbuf *mbuf;

    if (rte_ring_full(ring) ||
        !(mbuf = rte_pktmbuf_alloc(model->control->ports[port].rx_pools[packet->lane])))
        return -ENOBUFS;
    if (rte_pktmbuf_tailroom(mbuf) < packet->wire_bytes - ETHER_OVERHEAD_BYTES) {
        rte_pktmbuf_free(mbuf);
        return -EMSGSIZE;
    }
    mbuf->pkt_len = packet_to_frame(packet, rte_pktmbuf_mtod(mbuf, uint8_t *));
    mbuf->data_len = (uint16_t)mbuf->pkt_len;
    mbuf->ol_flags |= model->control->timestamps.rx_flag;
    *timestamp_of(model, mbuf) = ps_to_ns(packet->time_ps);
    rte_ring_enqueue(ring, mbuf);
    return 0;
}

/* The port whose frame is next, or HOST_PORTS_MAX; and when the next of any other port comes. */
static uint32_t earliest_port(const struct model *model, uint64_t *others_ps)
{
    uint32_t earliest = HOST_PORTS_MAX;
    uint64_t earliest_ps = TIME_NEVER;

    *others_ps = TIME_NEVER;
    for (uint32_t port = 0; port < model->control->port_count; port++) {
        const struct packet *packet = fabric_peek_frame(model->fabric, port);
        uint64_t time_ps = packet ? packet->time_ps : TIME_NEVER;

        *others_ps = min_u64(*others_ps, max_u64(time_ps, earliest_ps));
        if (time_ps < earliest_ps) {
            earliest = port;
            earliest_ps = time_ps;
        }
    }
    return earliest;
}

/* All ports stop at the first frame that finds no room, or rx would record later ones before it. */
static int deliver_frames(struct model *model, struct error *err)
{
    const struct packet *packet;
    uint64_t others_ps;

    model->awaits_rx = false;
    for (uint32_t port; (port = earliest_port(model, &others_ps)) < HOST_PORTS_MAX;) {
        while ((packet = fabric_peek_frame(model->fabric, port)) && packet->time_ps <= others_ps) {
            int status = deliver_frame(model, port, packet);

            if (status == -ENOBUFS) {
                model->awaits_rx = true;
                return 0;
            }
            if (status)
                return error_set(
                    err, status,
                    "a frame of %u bytes does not fit the port's buffers; raise link.mtu",
                    packet->wire_bytes - ETHER_OVERHEAD_BYTES);
            fabric_drop_frame(model->fabric, port);
        }
    }
    return 0;
}

static void deliver_completions(struct model *model)
{
    const struct nic_completion *completion;

    while ((completion = fabric_peek_completion(model->fabric))) {
        struct nic_completion seen = *completion;

        seen.time_ns -= min_u64(seen.time_ns, model->control->model_host.tester.clock_offset_ns);
        if (!rte_ring_enqueue_bulk_elem(model->control->nic_completions, &seen, sizeof(seen), 1,
                                        NULL))
            break;
        fabric_drop_completion(model->fabric);
    }
}

int model_run(struct model *model, uint64_t from_ns, uint64_t until_ns, struct error *err)
{
    if (!model->fabric)
        return error_set(err, -EINVAL, "the model has no trial; load one first");
    fabric_run(model->fabric, from_ns);
    model_take_commands(model);
    take_frames(model, until_ns);
    fabric_run(model->fabric, until_ns);
    deliver_completions(model);
    return deliver_frames(model, err);
}

uint64_t model_wake_ns(const struct model *model)
{
    return model->fabric ? fabric_wake_ns(model->fabric) : TIME_NEVER;
}
