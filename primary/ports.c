#include "primary/ports.h"

#include <errno.h>

#include <rte_dev.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>
#include <rte_mbuf_dyn.h>

#include "common/config/pci.h"
#include "primary/memory.h"
#include "primary/nic/real_ports.h"

#define MBUF_ROOM_BYTES (RTE_PKTMBUF_HEADROOM + ROCE_FRAME_MAX)
#define RX_MBUFS 1023U
#define DESCRIPTORS 512U
#define NIC_RX_MBUFS 8191U
#define NIC_RX_POOL_BYTES (50U << 20) /* jumbo mbufs are fewer, but still more than the queue's */
#define NIC_RX_DESCRIPTORS 4096U      /* 0.36 ms of 1 KiB packets at 100 Gb/s */
#define WIRE_RING_ENTRIES (2 * TX_TEMPLATES)
#define PCAP_PREFIX "pcap:"
#define PCAP_ARGUMENTS_MAX 64 /* what net_pcap passes on to secondaries */

static int make_ring_port(struct primary *primary, uint32_t index, struct error *err)
{
    struct rte_ring **out = primary->wiring.to_device[index];
    struct rte_ring **in = primary->wiring.from_device[index];
    uint32_t lanes = primary->control->tester.lanes;
    char name[32];

    for (uint32_t lane = 0; lane < lanes; lane++) {
        int rc = memory_ring(&out[lane], sizeof(void *), WIRE_RING_ENTRIES, err);

        if (!rc)
            rc = memory_ring(&in[lane], sizeof(void *), WIRE_RING_ENTRIES, err);
        if (rc)
            return rc;
    }
    snprintf(name, sizeof(name), "model%u", index);
    int id = rte_eth_from_rings(name, in, lanes, out, lanes, 0);

    return id < 0 ? error_set(err, -ENODEV, "DPDK's net_ring driver refused it") : id;
}

static int make_virtual_port(const char *driver, uint32_t index, const char *arguments,
                             struct error *err)
{
    char name[32];
    uint16_t id;

    snprintf(name, sizeof(name), "%s%u", driver, index);
    if (rte_eal_hotplug_add("vdev", name, arguments) || rte_eth_dev_get_port_by_name(name, &id))
        return error_set(err, -ENODEV,
                         "DPDK's %s driver is not installed, or cannot open \"%s\" as this user",
                         driver, arguments);
    return id;
}

/* Every lane's queue sees every frame that comes in; rx keeps those for its own addresses. */
static int make_pcap_port(uint32_t index, const char *interface, uint32_t lanes, struct error *err)
{
    char arguments[PCAP_ARGUMENTS_MAX];
    size_t used = 0;

    for (uint32_t lane = 0; lane < lanes; lane++) {
        used +=
            (size_t)snprintf(arguments + used, sizeof(arguments) - used,
                             "%srx_iface_in=%s,tx_iface=%s", lane ? "," : "", interface, interface);
        if (used >= sizeof(arguments))
            return error_set(err, -EINVAL, "a pcap port cannot carry %u lanes; lower tester.lanes",
                             lanes);
    }
    return make_virtual_port("net_pcap", index, arguments, err);
}

/* Returns the port's DPDK id. EAL has made a PCI port already, and real_ports_add() finds it. */
static int make_device(struct primary *primary, uint32_t index, struct error *err)
{
    const char *device = primary->host->ports[index].device;
    struct shm_port *port = &primary->control->ports[index];

    port->pacer = PACER_CLOCK;
    if (port_is_pci(&primary->host->ports[index]))
        return 0;
    if (!strcmp(device, "model")) {
        port->pacer = PACER_TIMESTAMP;
        port->rx_timestamps = true;
        port->clock.ns_per_tick = 1;
        return make_ring_port(primary, index, err);
    }
    if (!strncmp(device, PCAP_PREFIX, strlen(PCAP_PREFIX))) {
        port->rx_timestamps = true; /* the kernel's, in microseconds of the calendar */
        port->clock.ns_per_tick = NS_PER_US;
        return make_pcap_port(index, device + strlen(PCAP_PREFIX), primary->control->tester.lanes,
                              err);
    }
    if (!strcmp(device, "null"))
        return make_virtual_port("net_null", index, "no-rx=1", err);
    return error_set(err, -ENOTSUP, "\"%s\" is no device that this version can drive", device);
}

/* No cache, one allocator and one freer: the state of such a pool can be repaired after a kill. */
static int make_pool(struct primary *primary, uint32_t index, const char *name, uint32_t count,
                     uint32_t room_bytes, struct rte_mempool **pool, struct error *err)
{
    for (;;) {
        int socket = real_ports_socket(primary, index);

        *pool = rte_pktmbuf_pool_create_by_ops(name, count, 0, 0, (uint16_t)room_bytes, socket,
                                               "ring_sp_sc");
        if (*pool)
            return 0;
        if (socket == SOCKET_ID_ANY)
            return error_set(err, -ENOMEM, "no pool for its frames: %s", rte_strerror(rte_errno));
        real_ports_note_far_memory(primary, index);
    }
}

static int make_pools(struct primary *primary, uint32_t index, uint16_t lane, struct error *err)
{
    struct shm_port *port = &primary->control->ports[index];
    char name[RTE_MEMPOOL_NAMESIZE];
    struct rte_mempool *templates;

    snprintf(name, sizeof(name), "rx%u_%u", port->id, lane);

    /* mlx5 insists on room for the interface's longest frame, although none of ours is as long. */
    uint32_t room_bytes = RTE_MAX((uint32_t)MBUF_ROOM_BYTES,
                                  RTE_PKTMBUF_HEADROOM + real_ports_frame_bytes(primary, index));
    uint32_t count =
        port->has_descriptors ? RTE_MIN(NIC_RX_MBUFS, NIC_RX_POOL_BYTES / room_bytes) : RX_MBUFS;
    int rc = make_pool(primary, index, name, count, room_bytes, &port->rx_pools[lane], err);

    name[0] = 't';
    if (rc ||
        (rc = make_pool(primary, index, name, TX_TEMPLATES, MBUF_ROOM_BYTES, &templates, err)))
        return rc;
    port->templates[lane] = rte_calloc(NULL, TX_TEMPLATES, sizeof(struct rte_mbuf *), 0);
    if (!port->templates[lane] ||
        rte_pktmbuf_alloc_bulk(templates, port->templates[lane], TX_TEMPLATES))
        return error_set(err, -ENOMEM, "no memory for its templates");
    return 0;
}

static int make_queues(struct primary *primary, uint32_t index, uint16_t lane, struct error *err)
{
    const struct shm_port *port = &primary->control->ports[index];
    uint16_t rx = port->has_descriptors ? NIC_RX_DESCRIPTORS : DESCRIPTORS, tx = DESCRIPTORS;
    int rc = make_pools(primary, index, lane, err);
    unsigned socket = (unsigned)real_ports_socket(primary, index);

    if (rc)
        return rc;
    rc = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &rx, &tx);
    if (!rc && tx > DESCRIPTORS)
        return error_set(err, -ENOTSUP,
                         "its TX queues hold at least %u frames, and %u at most fit "
                         "the tester's templates",
                         tx, DESCRIPTORS);
    if (!rc)
        rc = rte_eth_rx_queue_setup(port->id, lane, rx, socket, NULL, port->rx_pools[lane]);
    if (!rc)
        rc = rte_eth_tx_queue_setup(port->id, lane, tx, socket, NULL);
    return rc ? error_set(err, rc, "cannot set up queue %u: %s", lane, rte_strerror(-rc)) : 0;
}

static int open_port(struct primary *primary, uint32_t index, struct error *err)
{
    struct control *control = primary->control;
    struct shm_port *port = &control->ports[index];
    uint16_t lanes = (uint16_t)control->tester.lanes;
    struct rte_eth_conf conf = { 0 };
    int rc = make_device(primary, index, err);

    if (rc < 0)
        return rc;
    port->id = (uint16_t)rc;
    port->mac = (struct roce_mac){ { 0x02, 0xa7, 0, (uint8_t)control->host, 1, (uint8_t)index } };
    if (roce_mac_is_set(&primary->host->ports[index].mac))
        port->mac = primary->host->ports[index].mac;
    port->gateway_mac = primary->host->ports[index].gateway_mac;
    if (control->tester.pacer != PACER_AUTO)
        port->pacer = (enum pacer)control->tester.pacer;
    rc = real_ports_add(primary, index, &conf, err);
    if (rc)
        return rc;
    rc = rte_eth_dev_configure(port->id, lanes, lanes, &conf);
    if (rc == -EPERM)
        return error_set(err, rc, "its driver needs CAP_NET_ADMIN to configure it; run as root");
    if (rc)
        return error_set(err, rc, "cannot have %u queues: %s", lanes, rte_strerror(-rc));
    for (uint16_t lane = 0; !rc && lane < lanes; lane++)
        rc = make_queues(primary, index, lane, err);
    if (rc || (rc = real_ports_pin(primary, index, err)))
        return rc;
    rc = rte_eth_dev_start(port->id);
    return rc ? error_set(err, rc, "cannot start: %s", rte_strerror(-rc)) : 0;
}

int ports_open(struct primary *primary, struct error *err)
{
    struct shm_timestamps *stamps = &primary->control->timestamps;

    if (rte_mbuf_dyn_rx_timestamp_register(&stamps->offset, &stamps->rx_flag) ||
        rte_mbuf_dyn_tx_timestamp_register(NULL, &stamps->tx_flag))
        return error_set(err, -ENOMEM, "cannot register the mbufs' timestamp field");
    for (uint32_t i = 0; i < primary->control->port_count; i++) {
        int rc = open_port(primary, i, err);

        if (rc) {
            error_prefix(err, "port %s", primary->host->ports[i].name);
            return rc;
        }
    }
    ports_align_clocks(primary);
    return real_ports_settle(primary, err);
}

void ports_close(struct primary *primary, bool shared)
{
    real_ports_close(primary);
    for (uint16_t id = 0; primary->control && id < RTE_MAX_ETHPORTS; id++) {
        if (!rte_eth_dev_is_valid_port(id))
            continue;
        if (rte_eth_dev_stop(id))
            fprintf(stderr, "port %u did not stop\n", id);
        else if (!shared)
            rte_eth_dev_close(id);
    }
    real_ports_restore(primary);
}

void ports_align_clocks(struct primary *primary)
{
    struct control *control = primary->control;

    for (uint32_t i = 0; !control->virtual_time && i < control->port_count; i++) {
        struct port_clock *clock = &control->ports[i].clock;
        uint64_t tightest_ns = TIME_NEVER;

        for (int tries = 0; tries < 8 && !control->ports[i].has_descriptors; tries++) {
            uint64_t before_ns = control_now_ns(control);
            uint64_t calendar_ns = system_time_ns(CLOCK_REALTIME);
            uint64_t spread_ns = control_now_ns(control) - before_ns;

            if (spread_ns >= tightest_ns)
                continue;
            tightest_ns = spread_ns;
            clock->base_ticks = calendar_ns / NS_PER_US;
            clock->base_ns = before_ns + spread_ns / 2 - calendar_ns % NS_PER_US;
        }
    }
}
