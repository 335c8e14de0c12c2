/*
 * A PCI NIC for the tests: preloaded into the programs, it makes a pcap port on a veth keep the
 * rules of DPDK's mlx5 driver. $MOCK_NIC lists its traits, as words with spaces around them:
 *
 *   ADDRESS=INTERFACE    a port                  lanes=2     its queues
 *   clock=dpdk|verbs     who can read the clock  elsewhere   that is not the timestamps' clock
 *   schedules            it sends by timestamp   unsteady    its scheduler counts faults
 *   whole                no kernel shares it     down        it has no link
 *   unisolable, unruly, no_bth                   it refuses isolation, all rules, or those on a QP
 *   busy                                         others send RDMA whenever its clock is read
 *   node=1, lag                                  its NUMA node; it is a bond of two
 *
 * Calls are appended to the file $MOCK_NIC_LOG, a line each.
 */
#include "tests/mocks/mock_nic.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_mbuf_dyn.h>
#include <rte_memzone.h>
#include <rte_version.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define VDEV "net_pcap9"
#define HELD_FRAMES 64U  /* it frees a sent frame when so many have followed */
#define INLINE_BYTES 128 /* a shorter one is copied, and free at once */

struct tx_queue {
    struct rte_mbuf *held[HELD_FRAMES];
    uint32_t count;
    bool stamped, sent;
};

static struct {
    char address[20], interface[IFNAMSIZ];
    struct tx_queue queues[2];
    bool received[2], left;
} ports[MOCK_PORTS];
static uint16_t port_count;
struct mock_port *mock_ports;

static const char *traits(void)
{
    const char *text = getenv("MOCK_NIC");

    return text ? text : "";
}

bool mock_has(const char *trait)
{
    char word[64];

    snprintf(word, sizeof(word), " %s ", trait);
    return strstr(traits(), word);
}

void mock_log(const char *format, ...)
{
    const char *path = getenv("MOCK_NIC_LOG");
    int fd = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644) : -1;
    va_list arguments;

    if (fd < 0)
        return;
    va_start(arguments, format);
    vdprintf(fd, format, arguments);
    va_end(arguments);
    close(fd);
}

/* 156.25 MHz and 40 ppm fast, from the calendar, by which the kernel stamps frames. */
uint64_t mock_ticks(uint64_t calendar_ns)
{
    return calendar_ns / 32 * 5 + calendar_ns / 160000;
}

uint64_t mock_read_ticks(void)
{
    return mock_ticks(system_time_ns(CLOCK_REALTIME) + (mock_has("elsewhere") ? 9 * NS_PER_S : 0));
}

static uint64_t *stamp_of(struct rte_mbuf *frame)
{
    static int offset;

    if (!offset)
        offset = rte_mbuf_dynfield_lookup(RTE_MBUF_DYNFIELD_TIMESTAMP_NAME, NULL);
    return RTE_MBUF_DYNFIELD(frame, (size_t)offset, uint64_t *);
}

static bool is_roce(const struct rte_mbuf *frame)
{
    return memmem(rte_pktmbuf_mtod(frame, const void *), min_u64(frame->data_len, 64), "\x12\xb7",
                  2);
}

static bool first_time(bool *seen)
{
    bool first = !*seen;

    *seen = true;
    return first;
}

/* Up to the traffic class of a tagged IPv6 packet. */
static void log_sent(uint16_t id, const uint8_t *frame)
{
    char text[41];

    for (size_t i = 0; i < 20; i++)
        snprintf(text + 2 * i, 3, "%02x", frame[i]);
    mock_log("sent %u %.39s\n", id, text);
}

static uint16_t receive(uint16_t id, uint16_t queue, struct rte_mbuf **frames, uint16_t count,
                        uint16_t most, void *unused)
{
    uint16_t kept = 0;

    (void)most;
    (void)unused;
    for (uint16_t i = 0; i < count; i++) {
        if (mock_ports[id].isolated && mock_steer(&mock_ports[id], frames[i]) != queue) {
            if (is_roce(frames[i]) && mock_steer(&mock_ports[id], frames[i]) < 0 &&
                first_time(&ports[id].left))
                mock_log("left %u\n", id);
            rte_pktmbuf_free(frames[i]);
            continue;
        }
        *stamp_of(frames[i]) = mock_ticks(*stamp_of(frames[i]) * NS_PER_US);
        if (is_roce(frames[i]) && first_time(&ports[id].received[queue]))
            mock_log("received %u lane %u\n", id, queue);
        frames[kept++] = frames[i];
    }
    return kept;
}

static void check_stamp(uint16_t id, struct tx_queue *queue, struct rte_mbuf *frame)
{
    if (first_time(&queue->stamped))
        mock_log("scheduled %u\n", id);
    if (llabs((long long)(*stamp_of(frame) - mock_read_ticks())) >
            (long long)mock_ticks(5 * NS_PER_S) ||
        mock_has("unsteady"))
        mock_ports[id].schedule_errors++;
}

static uint16_t transmit(uint16_t id, uint16_t lane, struct rte_mbuf **frames, uint16_t count,
                         void *unused)
{
    struct tx_queue *queue = &ports[id].queues[lane];

    (void)unused;
    for (uint16_t i = 0; i < count; i++) {
        struct rte_mbuf **place = &queue->held[queue->count++ % HELD_FRAMES];

        if (is_roce(frames[i]) && first_time(&queue->sent))
            log_sent(id, rte_pktmbuf_mtod(frames[i], const uint8_t *));
        if (frames[i]->ol_flags)
            check_stamp(id, queue, frames[i]);
        rte_pktmbuf_free(*place);
        *place = frames[i]->pkt_len > INLINE_BYTES ? frames[i] : NULL;
        if (*place)
            rte_mbuf_refcnt_update(*place, 1);
    }
    return count;
}

static uint16_t lane_count(void)
{
    return mock_has("lanes=2") ? 2 : 1;
}

static void intercept(uint16_t id)
{
    for (uint16_t lane = 0; lane < lane_count(); lane++)
        if (!rte_eth_add_rx_callback(id, lane, receive, NULL) ||
            !rte_eth_add_tx_callback(id, lane, transmit, NULL))
            abort();
}

/* Returns EAL's argument for the pcap port that stands for it, or NULL if there is no such NIC. */
static char *add_port(const char *allowed)
{
    char *address = ports[port_count].address, *interface = ports[port_count].interface;
    char lane[64], *argument;

    mock_log("allow %s %s\n", program_invocation_short_name, allowed);
    snprintf(address, sizeof(ports->address), "%.*s", (int)strcspn(allowed, ","), allowed);

    const char *listed = strstr(traits(), address);

    if (!listed || sscanf(listed + strlen(address), "=%15s", interface) != 1)
        return NULL;
    snprintf(lane, sizeof(lane), ",rx_iface_in=%s,tx_iface=%s", interface, interface);
    if (asprintf(&argument, "--vdev=" VDEV "%u%s%s", port_count++, lane,
                 lane_count() > 1 ? lane : "") < 0)
        abort();
    return argument;
}

int rte_eal_init(int argc, char **argv)
{
    static char *changed[128];
    bool primary = strstr(program_invocation_short_name, "primary") ||
                   strstr(program_invocation_short_name, "solo");
    int count = 0;

    for (int i = 0; i < argc; i++) {
        char *argument = strcmp(argv[i], "-a") ? argv[i] : add_port(argv[++i]);

        if (argument && (primary || argument == argv[i]))
            changed[count++] = argument;
        else
            free(argument);
    }
    changed[count++] = "--no-pci";

    int rc = REAL(rte_eal_init)(count, changed);

    if (rc < 0)
        return rc;
    mock_ports = (primary ? rte_memzone_reserve("mock", MOCK_PORTS * sizeof(*mock_ports), 0, 0)
                          : rte_memzone_lookup("mock"))
                     ->addr;
    for (uint16_t id = 0; !primary && id < port_count; id++)
        intercept(id);
    return rc;
}

const char *rte_dev_name(const struct rte_device *device)
{
    const char *name = REAL(rte_dev_name)(device);

    return strncmp(name, VDEV, strlen(VDEV)) ? name : ports[name[strlen(VDEV)] - '0'].address;
}

int rte_eth_dev_info_get(uint16_t port_id, struct rte_eth_dev_info *dev_info)
{
    int rc = REAL(rte_eth_dev_info_get)(port_id, dev_info);

    if (rc || port_id >= port_count)
        return rc;
    dev_info->driver_name = "mock";
    dev_info->if_index = mock_has("whole") ? 0 : if_nametoindex(ports[port_id].interface);
    dev_info->rx_offload_capa |= RTE_ETH_RX_OFFLOAD_TIMESTAMP;
    if (mock_has("schedules"))
        dev_info->tx_offload_capa |= RTE_ETH_TX_OFFLOAD_SEND_ON_TIMESTAMP;
    return 0;
}

int rte_eth_macaddr_get(uint16_t port_id, struct rte_ether_addr *mac_addr)
{
    *mac_addr = (struct rte_ether_addr){ { 0x02, 0, 0, 0, 0x0e, (uint8_t)port_id } };
    return 0;
}

int rte_eth_dev_socket_id(uint16_t port_id)
{
    (void)port_id;
    return mock_has("node=1") ? 1 : 0;
}

int rte_eth_link_get_nowait(uint16_t port_id, struct rte_eth_link *link)
{
    (void)port_id;
    *link = (struct rte_eth_link){ .link_speed = mock_has("lag") ? 20 : 10,
                                   .link_status = !mock_has("down") };
    return 0;
}

int rte_eth_dev_set_mtu(uint16_t port_id, uint16_t mtu)
{
    mock_log("set_mtu %u %u\n", port_id, mtu);
    return 0;
}

int rte_eth_dev_configure(uint16_t port_id, uint16_t nb_rx_queue, uint16_t nb_tx_queue,
                          const struct rte_eth_conf *eth_conf)
{
    mock_log("configure %u mtu %u\n", port_id, eth_conf->rxmode.mtu);
    return REAL(rte_eth_dev_configure)(port_id, nb_rx_queue, nb_tx_queue, eth_conf);
}

int rte_eth_rx_queue_setup(uint16_t port_id, uint16_t rx_queue_id, uint16_t nb_rx_desc,
                           unsigned int socket_id, const struct rte_eth_rxconf *rx_conf,
                           struct rte_mempool *mb_pool)
{
    mock_log("queue %u node %d pool %d\n", port_id, (int)socket_id, mb_pool->socket_id);
    return REAL(rte_eth_rx_queue_setup)(port_id, rx_queue_id, nb_rx_desc, socket_id, rx_conf,
                                        mb_pool);
}

int rte_eth_dev_start(uint16_t port_id)
{
    if (port_id < port_count) {
        mock_ports[port_id].started = true;
        intercept(port_id);
    }
    return REAL(rte_eth_dev_start)(port_id);
}

int rte_eth_dev_rx_queue_stop(uint16_t port_id, uint16_t rx_queue_id)
{
    (void)port_id;
    (void)rx_queue_id;
    return -EINVAL; /* as on the vector path */
}

static void count_rdma_packet(void)
{
    static unsigned count;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/class/infiniband/mlx5_0/ports/1/counters/port_rcv_packets",
             getenv("ANYTEST_SYSFS"));

    FILE *file = fopen(path, "we");

    if (!file || fprintf(file, "%u\n", ++count) < 0 || fclose(file))
        abort();
}

int rte_eth_read_clock(uint16_t port_id, uint64_t *clock)
{
    (void)port_id;
    if (mock_has("busy"))
        count_rdma_packet();
    *clock = mock_read_ticks();
    return mock_has("clock=dpdk") ? 0 : -ENOTSUP;
}

int rte_eth_xstats_get_id_by_name(uint16_t port_id, const char *xstat_name, uint64_t *id)
{
    (void)port_id;
    *id = 0;
    return strcmp(xstat_name, "tx_pp_timestamp_future_errors") ? -EINVAL : 0;
}

int rte_eth_xstats_get_by_id(uint16_t port_id, const uint64_t *ids, uint64_t *values,
                             unsigned int size)
{
    (void)ids;
    *values = mock_ports[port_id].schedule_errors;
    return (int)size;
}

#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
int rte_eth_dev_count_aggr_ports(uint16_t port_id)
{
    (void)port_id;
    return mock_has("lag") ? 2 : 0;
}

int rte_eth_dev_map_aggr_tx_affinity(uint16_t port_id, uint16_t tx_queue_id, uint8_t affinity)
{
    mock_log("affinity %u lane %u member %u\n", port_id, tx_queue_id, affinity);
    return mock_ports[port_id].started ? -EBUSY : 0;
}
#endif
