#include "primary/stages/repair.h"

#include <rte_ethdev.h>
#include <rte_ring_elem.h>

#include "common/shm/template_state.h"

/* An operation that moved an end's head but not its tail has not happened. NULL is no ring. */
static void mend_producer(struct rte_ring *ring)
{
    if (ring)
        ring->prod.head = ring->prod.tail;
}

static void mend_consumer(struct rte_ring *ring)
{
    if (ring)
        ring->cons.head = ring->cons.tail;
}

static void mend_pool(struct rte_mempool *pool)
{
    mend_producer(pool ? pool->pool_data : NULL);
    mend_consumer(pool ? pool->pool_data : NULL);
}

static uint32_t ring_length(const struct rte_ring *ring)
{
    return ring ? rte_ring_count(ring) : 0;
}

static uint32_t templates_out(const struct shm_port *port, uint32_t lane)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < port_templates(port); i++)
        count += !template_is_free(port->templates[lane][i]);
    return count;
}

/* DPDK lengthens a cache before it fills the new places, which may never have been used. */
static void collect_after_death(struct rte_mempool *pool)
{
    for (unsigned lcore = 0; pool && lcore < RTE_MAX_LCORE; lcore++) {
        struct rte_mempool_cache *cache = rte_mempool_default_cache(pool, lcore);

        for (uint32_t i = 0; i < cache->len; i++)
            if (!cache->objs[i])
                cache->len = i;
        template_pool_collect(pool, lcore);
    }
}

/*
 * The model is this thread, and a stopped queue has given back its descriptors' frames, so nothing
 * else holds an mbuf. Virtual drivers have no descriptors, and may refuse the stop. A NIC's driver
 * that refuses it, as virtio does, keeps the frames that it was offered, and releases them later.
 */
static uint32_t reclaim_templates(const struct control *control, uint32_t index, uint16_t lane)
{
    const struct shm_port *port = &control->ports[index];
    struct rte_ring *wire = port->to_model[lane];
    struct rte_mempool *pool = port->template_pools[lane];
    uint32_t reclaimed = 0;

    mend_pool(pool);

    bool stopped = !rte_eth_dev_tx_queue_stop(port->id, lane);

    collect_after_death(pool);
    if (wire)
        rte_ring_reset(wire);
    for (uint32_t i = 0; i < port_templates(port); i++) {
        struct rte_mbuf *frame = port->templates[lane][i];

        if (template_is_free(frame) || (!stopped && template_state(frame) == TEMPLATE_OFFERED))
            continue;
        template_set(frame, TEMPLATE_FREE);
        reclaimed++;
    }
    if (stopped && rte_eth_dev_tx_queue_start(port->id, lane))
        fprintf(stderr, "port %u: TX queue %u did not start again\n", index, lane);
    return reclaimed;
}

static void put_back(struct rte_mempool *pool, void *unused, void *mbuf, unsigned index)
{
    (void)unused;
    (void)index;
    rte_pktmbuf_reset(mbuf);
    rte_mbuf_refcnt_set(mbuf, 1);
    rte_mempool_put(pool, mbuf);
}

static uint32_t refill_pool(const struct control *control, uint32_t index, uint16_t lane)
{
    const struct shm_port *port = &control->ports[index];
    struct rte_ring *wire = port->from_model[lane];
    struct rte_mempool *pool = port->rx_pools[lane];
    bool stopped = !rte_eth_dev_rx_queue_stop(port->id, lane);

    /* mlx5 refuses the stop on its vector path. The burst that rx held is then lost to the pool. */
    if (!stopped && port->has_descriptors) {
        mend_pool(pool);
        return 0;
    }
    uint32_t reclaimed = rte_mempool_in_use_count(pool);

    if (wire)
        rte_ring_reset(wire);
    rte_ring_reset(pool->pool_data); /* of ring_sp_sc, with no cache */
    rte_mempool_obj_iter(pool, put_back, NULL);
    if (stopped && rte_eth_dev_rx_queue_start(port->id, lane))
        fprintf(stderr, "port %u: RX queue %u did not start again\n", index, lane);
    return reclaimed;
}

/* False if the ring is full. A stream's times never fall, and a sender's run ahead of the clock. */
static bool put_gap(struct slot *slot, uint64_t now_ns)
{
    struct rte_ring *ring = slot->records;
    const struct record *last =
        (const struct record *)(ring + 1) + ((ring->prod.tail - 1) & ring->mask);
    struct record gap = {
        .time_ns = slot->counters[COUNTER_RECORDS] ? max_u64(now_ns, last->time_ns) : now_ns,
        .flow = FLOW_NONE,
        .kind = RECORD_GAP,
        .opcode = GAP_RESTART,
    };

    if (rte_ring_sp_enqueue_elem(ring, &gap, sizeof(gap)))
        return false;
    slot_count(slot, COUNTER_RECORDS, 1);
    return true;
}

static void mend_stream(struct control *control, struct slot *slot)
{
    uint64_t now_ns = control_now_ns(control);

    mend_producer(slot->records);
    /* It may have died between an enqueue and its count, which numbers the stream's rows. */
    slot_count(slot, COUNTER_RECORDS,
               (uint32_t)(slot->records->prod.tail - (uint32_t)slot->counters[COUNTER_RECORDS]));
    if (!put_gap(slot, now_ns))
        put_gap(&control->slots[0], now_ns);
}

uint32_t repair_after(struct control *control, struct slot *slot)
{
    uint32_t reclaimed = 0;
    uint16_t lane = (uint16_t)slot->lane;

    if (slot->records)
        mend_stream(control, slot);
    switch (slot->kind) {
    case STAGE_TX:
        mend_consumer(control->events[lane]);
        for (uint32_t port = 0; port < control->port_count; port++)
            reclaimed += reclaim_templates(control, port, lane);
        break;
    case STAGE_RX:
        mend_producer(control->events[lane]);
        for (uint32_t port = 0; port < control->port_count; port++)
            reclaimed += refill_pool(control, port, lane);
        break;
    case STAGE_VERBS:
        mend_producer(control->nic_commands);
        mend_consumer(control->nic_completions);
        break;
    default: /* the logger's successor goes on from the files' last commits */
        for (uint32_t i = 0; i < control->slot_count; i++)
            mend_consumer(control->slots[i].records);
    }
    return reclaimed;
}

json_t *repair_count_mbufs(const struct control *control, uint64_t reclaimed)
{
    json_int_t total = 0, out = 0, queued = 0;

    for (uint32_t index = 0; index < control->port_count; index++) {
        const struct shm_port *port = &control->ports[index];

        for (uint32_t lane = 0; lane < control->tester.lanes; lane++) {
            total += port->rx_pools[lane]->size + port_templates(port);
            out += rte_mempool_in_use_count(port->rx_pools[lane]) + templates_out(port, lane);
            queued += ring_length(port->from_model[lane]) + ring_length(port->to_model[lane]);
        }
    }
    return json_pack("{sI sI sI sI sI}", "total", total, "free", total - out, "queued", queued,
                     "held", out - queued, "reclaimed", (json_int_t)reclaimed);
}
