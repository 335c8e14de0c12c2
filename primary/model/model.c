/* The model's edge: between DPDK's rings and the fabric. */
#include "primary/model/model.h"

#include <errno.h>

#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>
#include <rte_ring.h>

#include "primary/model/fabric.h"

#define BURST 64U

struct model {
    struct control *control;
    struct fabric *fabric; /* NULL until the first trial */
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
    g_free(model);
}

static uint64_t *timestamp_of(const struct model *model, struct rte_mbuf *mbuf)
{
    return RTE_MBUF_DYNFIELD(mbuf, (size_t)model->control->timestamps.offset, uint64_t *);
}

static void take_frame(struct model *model, uint32_t port, uint32_t lane, struct rte_mbuf *mbuf)
{
    bool timed = mbuf->ol_flags & model->control->timestamps.tx_flag;

    if (model->fabric)
        fabric_send(model->fabric, port, lane, rte_pktmbuf_mtod(mbuf, const uint8_t *),
                    rte_pktmbuf_data_len(mbuf), timed ? *timestamp_of(model, mbuf) : 0);
    rte_pktmbuf_free(mbuf);
}

static void take_frames(struct model *model)
{
    for (uint32_t port = 0; port < model->control->port_count; port++) {
        for (uint32_t lane = 0; lane < model->control->tester.lanes; lane++) {
            struct rte_ring *ring = model->control->ports[port].to_model[lane];
            void *mbufs[BURST];
            unsigned count;

            while (ring && (count = rte_ring_dequeue_burst(ring, mbufs, BURST, NULL)))
                for (unsigned i = 0; i < count; i++)
                    take_frame(model, port, lane, mbufs[i]);
        }
    }
}

void model_load(struct model *model, const struct model_conf *conf)
{
    struct control *control = model->control;

    fabric_close(model->fabric);
    model->fabric = NULL;
    take_frames(model); /* what the last trial left must not enter this one */
    model->fabric = fabric_open(conf, &control->plan, control->nics, control->nic_count);
    control->model_host = (struct model_host){ conf->host, conf->alike_nics };
}

void model_cut_ports(struct model *model, uint32_t ports)
{
    fabric_cut_ports(model->fabric, ports);
}

void model_take_commands(struct model *model)
{
    struct rte_ring *ring = model->control->nic_commands;
    struct nic_command command;

    while (ring && rte_ring_dequeue_elem(ring, &command, sizeof(command)) == 0)
        if (model->fabric)
            fabric_command(model->fabric, &command);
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

static int deliver_frames(struct model *model, uint32_t port, struct error *err)
{
    const struct packet *packet;

    while ((packet = fabric_peek_frame(model->fabric, port))) {
        int status = deliver_frame(model, port, packet);

        if (status == -ENOBUFS)
            break;
        if (status)
            return error_set(err, status,
                             "a frame of %u bytes does not fit the port's buffers; raise link.mtu",
                             packet->wire_bytes - ETHER_OVERHEAD_BYTES);
        fabric_drop_frame(model->fabric, port);
    }
    return 0;
}

static void deliver_completions(struct model *model)
{
    const struct nic_completion *completion;

    while ((completion = fabric_peek_completion(model->fabric)) &&
           rte_ring_enqueue_bulk_elem(model->control->nic_completions, completion,
                                      sizeof(*completion), 1, NULL))
        fabric_drop_completion(model->fabric);
}

int model_run(struct model *model, uint64_t from_ns, uint64_t until_ns, struct error *err)
{
    int status = 0;

    if (!model->fabric)
        return error_set(err, -EINVAL, "the model has no trial; load one first");
    fabric_run(model->fabric, from_ns);
    take_frames(model);
    model_take_commands(model);
    fabric_run(model->fabric, until_ns);
    for (uint32_t port = 0; !status && port < model->control->port_count; port++)
        status = deliver_frames(model, port, err);
    deliver_completions(model);
    return status;
}

uint64_t model_wake_ns(const struct model *model)
{
    return model->fabric ? fabric_wake_ns(model->fabric) : TIME_NEVER;
}
