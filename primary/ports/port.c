#include "primary/ports/port.h"

#include <errno.h>

#include <rte_dev.h>
#include <rte_malloc.h>

#include "common/config/pipeline_memory.h"
#include "common/config/port_kind.h"
#include "common/shm/template_state.h"

#define MBUF_ROOM_BYTES (RTE_PKTMBUF_HEADROOM + ROCE_FRAME_MAX)
#define RX_MBUFS 1023U
#define DESCRIPTORS 512U
#define NIC_RX_POOL_BYTES (50U << 20) /* jumbo mbufs are fewer, but still more than the queue's */

int port_create_virtual(const struct port *port, const char *driver, const char *arguments,
                        struct error *err)
{
    char name[32];
    uint16_t id;

    snprintf(name, sizeof(name), "%s%u", driver, port->index);
    if (rte_eal_hotplug_add("vdev", name, arguments) || rte_eth_dev_get_port_by_name(name, &id))
        return error_set(err, -ENODEV,
                         "DPDK's %s driver is not installed, or cannot open \"%s\" as this user",
                         driver, arguments);
    return id;
}

/* After a pool has not fitted: whether another NUMA node is left to try. */
static bool try_any_node(struct port *port)
{
    if (port->socket == SOCKET_ID_ANY)
        return false;
    port_note(port,
              "its NUMA node, %d, has too few free hugepages, so its frames lie on "
              "another, which is slower",
              port->socket);
    port->socket = SOCKET_ID_ANY;
    return true;
}

static int no_pool(struct error *err)
{
    return error_set(err, -ENOMEM, "no pool for its frames: %s", rte_strerror(rte_errno));
}

static int make_templates(struct port *port, uint16_t lane, struct error *err)
{
    struct shm_port *shared = port->shared;
    bool has_driver = !port_kind_of(port->conf->device)->simulated;
    char name[RTE_MEMPOOL_NAMESIZE];
    struct rte_mempool *pool;

    snprintf(name, sizeof(name), "tx%u_%u", shared->id, lane);
    shared->templates[lane] =
        rte_calloc(NULL, port_templates(shared), sizeof(struct rte_mbuf *), 0);
    if (!shared->templates[lane])
        return error_set(err, -ENOMEM, "no memory for its templates");
    while (!(pool = template_pool_create(name, shared->templates[lane], port_templates(shared),
                                         has_driver, port->socket)))
        if (!try_any_node(port))
            return no_pool(err);
    shared->template_pools[lane] = has_driver ? pool : NULL;
    return 0;
}

static int make_pools(struct port *port, uint16_t lane, struct error *err)
{
    struct shm_port *shared = port->shared;
    char name[RTE_MEMPOOL_NAMESIZE];

    snprintf(name, sizeof(name), "rx%u_%u", shared->id, lane);

    /* mlx5 insists on room for the interface's longest frame, although none of ours is as long. */
    uint32_t room_bytes =
        RTE_MAX((uint32_t)MBUF_ROOM_BYTES, RTE_PKTMBUF_HEADROOM + port->frame_bytes);
    unsigned shift = nic_rx_shift(port->testbed->link.rate_bps);
    uint32_t nic_count =
        RTE_MIN((2 * NIC_RX_DESCRIPTORS << shift) - 1, (NIC_RX_POOL_BYTES << shift) / room_bytes);
    uint32_t count = shared->has_descriptors ? nic_count : RX_MBUFS;

    /* No cache, one allocator and one freer: such a pool's state can be repaired after a kill. */
    while (!(shared->rx_pools[lane] = rte_pktmbuf_pool_create_by_ops(
                 name, count, 0, 0, (uint16_t)room_bytes, port->socket, "ring_sp_sc")))
        if (!try_any_node(port))
            return no_pool(err);
    return make_templates(port, lane, err);
}

static int make_queues(struct port *port, uint16_t lane, struct error *err)
{
    const struct shm_port *shared = port->shared;
    uint32_t nic_rx = NIC_RX_DESCRIPTORS << nic_rx_shift(port->testbed->link.rate_bps);
    uint32_t most_tx = port_templates(shared) / 2;
    uint16_t rx = (uint16_t)(shared->has_descriptors ? nic_rx : DESCRIPTORS),
             tx = (uint16_t)most_tx;
    int rc = make_pools(port, lane, err);
    unsigned socket = (unsigned)port->socket;

    if (rc)
        return rc;
    rc = rte_eth_dev_adjust_nb_rx_tx_desc(shared->id, &rx, &tx);
    if (!rc && tx > most_tx)
        return error_set(err, -ENOTSUP,
                         "its TX queues hold at least %u frames, and %u at most fit "
                         "the tester's templates",
                         tx, most_tx);
    if (!rc)
        rc = rte_eth_rx_queue_setup(shared->id, lane, rx, socket, NULL, shared->rx_pools[lane]);
    if (!rc)
        rc = rte_eth_tx_queue_setup(shared->id, lane, tx, socket, NULL);
    return rc ? error_set(err, rc, "cannot set up queue %u: %s", lane, rte_strerror(-rc)) : 0;
}

int port_start(struct port *port, struct error *err)
{
    uint16_t lanes = (uint16_t)port->control->tester.lanes;
    int rc = rte_eth_dev_configure(port->shared->id, lanes, lanes, &port->eth);

    if (rc == -EPERM)
        return error_set(err, rc, "its driver needs CAP_NET_ADMIN to configure it; run as root");
    if (rc)
        return error_set(err, rc, "cannot have %u queues: %s", lanes, rte_strerror(-rc));
    if (port->shared->has_descriptors)
        port->shared->template_shift = (uint8_t)nic_tx_shift(port->testbed->link.rate_bps);
    for (uint16_t lane = 0; !rc && lane < lanes; lane++)
        rc = make_queues(port, lane, err);
    if (!rc && port->ops->before_start)
        rc = port->ops->before_start(port, err);
    if (rc)
        return rc;
    rc = rte_eth_dev_start(port->shared->id);
    return rc ? error_set(err, rc, "cannot start: %s", rte_strerror(-rc)) : 0;
}

bool port_is_used(const struct port *port)
{
    const struct control *control = port->control;

    for (uint32_t i = 0; i < 2 * control->plan.flow_count; i++) {
        const struct plan_end *end = &control->plan.flows[i / 2].end[i % 2];

        if (end->emulated && end->host == control->host && end->device == port->index)
            return true;
    }
    return false;
}
