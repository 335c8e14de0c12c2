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
 *   vf, switchdev                                it is a virtual function, or an e-switch's uplink
 *   shallow              its RX queue has 16 places
 *   discards             its own buffer overflows
 *   slow                 it holds each frame for 300 ms
 *   keeps_roce           RoCE for the NIC's MAC goes to its RDMA engine
 *   one_mac              nothing comes for another MAC than the NIC's
 *   meddles, dies        unlike mlx5, it sets an MTU of 1400; and is killed
 *
 * A comment that names a function says where the driver does the same, in DPDK 22.11 and 24.11.
 * Calls are appended to the file $MOCK_NIC_LOG, a line each.
 */
#include "tests/mocks/mock_nic.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <net/if.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_memzone.h>
#include <rte_version.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define VDEV "net_pcap9"
#define SHALLOW_DESCRIPTORS 16

static struct {
    char address[20], interface[IFNAMSIZ], arguments[256];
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

const char *mock_interface(uint16_t port_id)
{
    return ports[port_id].interface;
}

uint64_t mock_tx_pp_ns(uint16_t id)
{
    const char *argument = strstr(ports[id].arguments, "tx_pp=");

    return argument ? (uint64_t)labs(strtol(argument + strlen("tx_pp="), NULL, 10)) : 0;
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

uint16_t mock_lane_count(void)
{
    return mock_has("lanes=2") ? 2 : 1;
}

/* Returns EAL's argument for the pcap port that stands for it, or NULL if there is no such NIC. */
static char *add_port(const char *allowed, bool primary)
{
    char *address = ports[port_count].address, *interface = ports[port_count].interface;
    char lane[64], *argument;

    mock_log("allow %s %s\n", program_invocation_short_name, allowed);
    snprintf(address, sizeof(ports->address), "%.*s", (int)strcspn(allowed, ","), allowed);

    const char *listed = strstr(traits(), address);

    if (!listed || sscanf(listed + strlen(address), "=%15s", interface) != 1)
        return NULL;
    snprintf(ports[port_count].arguments, sizeof(ports->arguments), "%s", allowed);
    if (mock_has("whole") && strstr(allowed, "fdb_def_rule_en")) /* only mlx5 knows it */
        return NULL;
    if (primary) /* mlx5_dev_spawn() */
        mock_set_flag(interface, IFF_UP, true);
    snprintf(lane, sizeof(lane), ",rx_iface_in=%s,tx_iface=%s", interface, interface);
    if (asprintf(&argument, "--vdev=" VDEV "%u%s%s", port_count++, lane,
                 mock_lane_count() > 1 ? lane : "") < 0)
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
        char *argument = strcmp(argv[i], "-a") ? argv[i] : add_port(argv[++i], primary);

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
        mock_intercept(id);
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
    return mock_has("whole") ? 0 : mock_set_mtu(ports[port_id].interface, mtu);
}

int rte_eth_dev_mac_addr_add(uint16_t port_id, struct rte_ether_addr *mac_addr, uint32_t pool)
{
    (void)pool;
    if (mock_has("whole")) /* mlx5_os_mac_addr_add() tells the kernel nothing of a PF's */
        mock_ports[port_id].second_mac = *mac_addr;
    return 0;
}

/* mlx5_stats_get(): a secondary cannot read the counter, and succeeds with a stale value. */
int rte_eth_stats_get(uint16_t port_id, struct rte_eth_stats *stats)
{
    int rc = REAL(rte_eth_stats_get)(port_id, stats);

    if (rc || port_id >= port_count)
        return rc;
    if (rte_eal_process_type() == RTE_PROC_PRIMARY)
        mock_ports[port_id].missed_as_last_read = mock_ports[port_id].missed;
    stats->imissed = mock_ports[port_id].missed_as_last_read;
    return 0;
}

int rte_eth_dev_configure(uint16_t port_id, uint16_t nb_rx_queue, uint16_t nb_tx_queue,
                          const struct rte_eth_conf *eth_conf)
{
    mock_log("configure %u mtu %u\n", port_id, eth_conf->rxmode.mtu);
    mock_ports[port_id].mtu = (uint16_t)eth_conf->rxmode.mtu;

    /* mlx5_dev_configure() ends with this. */
    int rc = rte_eth_dev_set_mtu(port_id, mock_has("meddles") ? 1400 : mock_ports[port_id].mtu);

    if (mock_has("dies"))
        raise(SIGKILL);
    return rc ? rc : REAL(rte_eth_dev_configure)(port_id, nb_rx_queue, nb_tx_queue, eth_conf);
}

int rte_eth_rx_queue_setup(uint16_t port_id, uint16_t rx_queue_id, uint16_t nb_rx_desc,
                           unsigned int socket_id, const struct rte_eth_rxconf *rx_conf,
                           struct rte_mempool *mb_pool)
{
    mock_log("queue %u node %d pool %d\n", port_id, (int)socket_id, mb_pool->socket_id);
    /* mlx5_rxq_new(), without the scatter offload */
    if (rte_pktmbuf_data_room_size(mb_pool) <
        RTE_PKTMBUF_HEADROOM + mock_ports[port_id].mtu + RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN)
        return -ENOSPC;
    if (mb_pool->size < nb_rx_desc) /* rxq_alloc_elts() */
        return -ENOMEM;
    mock_ports[port_id].rx_descriptors = (uint16_t)min_u64(
        nb_rx_desc, mock_has("shallow") ? SHALLOW_DESCRIPTORS : MOCK_RX_DESCRIPTORS);
    return REAL(rte_eth_rx_queue_setup)(port_id, rx_queue_id, nb_rx_desc, socket_id, rx_conf,
                                        mb_pool);
}

/* mlx5_traffic_enable(), which does this before it looks at isolation. */
static void make_eswitch_rules(uint16_t id)
{
    if (strstr(ports[id].arguments, "dv_esw_en=0"))
        return;
    mock_log("eswitch %u takes our queues to the wire\n", id);
    if (!strstr(ports[id].arguments, "fdb_def_rule_en=0"))
        mock_log("eswitch %u diverts all traffic\n", id);
}

int rte_eth_dev_start(uint16_t port_id)
{
    int rc = REAL(rte_eth_dev_start)(port_id);

    if (rc || port_id >= port_count)
        return rc;
    mock_ports[port_id].started = true;
    mock_intercept(port_id);
    if (mock_has("switchdev"))
        make_eswitch_rules(port_id);
    /* In 22.11, eth_dev_config_restore() calls mlx5_promiscuous_disable() and its like. */
    return mock_has("vf")
               ? mock_set_flag(ports[port_id].interface, IFF_PROMISC | IFF_ALLMULTI, false)
               : 0;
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
    uint64_t tick = mock_ticks(mock_tx_pp_ns(port_id));

    if (mock_has("busy"))
        count_rdma_packet();
    *clock = mock_read_ticks();
    if (tick) /* mlx5_txpp_read_clock() gives the time of the last tick */
        *clock -= *clock % tick;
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
