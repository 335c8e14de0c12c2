/* Finds a PCI port, and checks that it can carry a trial. */
#include <errno.h>
#include <net/if.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_flow.h>

#include "common/config/pci.h"
#include "common/config/units.h"
#include "common/machine/interface.h"
#include "common/roce/layers.h"
#include "primary/ports/pci/pci_port.h"

#define LINK_WAIT_NS (10 * NS_PER_S) /* a port that DPDK has reset negotiates again */
#define LINK_POLL_US 50000
#define MLX5_COMPLETION_FRAMES 32 /* the driver's MLX5_TX_COMP_THRESH */

/* A port's name need not be its address: a bond's has the verbs device's too. */
static int find_id(const char *address, struct rte_eth_dev_info *info)
{
    for (uint16_t id = 0; id < RTE_MAX_ETHPORTS; id++)
        if (rte_eth_dev_is_valid_port(id) && !rte_eth_dev_info_get(id, info) && info->device &&
            !strcmp(rte_dev_name(info->device), address) &&
            !(*info->dev_flags & RTE_ETH_DEV_REPRESENTOR))
            return id;
    return -ENODEV;
}

static int explain_absence(const struct pci_port *port, struct error *err)
{
    const char *address = port->base.kernel.pci.text;
    struct sysfs_text driver = sysfs_link("bus/pci/devices/%s/driver", address);

    if (sysfs_access("bus/pci/devices/%s", address))
        return error_set(err, -ENODEV, "this host has no PCI device %s; `lspci -D` lists them",
                         address);
    if (port->is_mlx5)
        return error_set(err, -ENODEV,
                         "DPDK could not open %s; it needs its net_mlx5 driver, the ib_uverbs and "
                         "mlx5_ib modules, CAP_NET_RAW, and of a bond the first member's address; "
                         "`anytest doctor` checks the host",
                         address);
    return error_set(
        err, -ENODEV,
        "DPDK could not open %s, whose kernel driver is %s; a NIC other than mlx5 must "
        "be bound to vfio-pci, which takes it from the kernel",
        address, *driver.text ? driver.text : "none");
}

static int isolate(struct pci_port *port, uint16_t id, struct error *err)
{
    struct rte_flow_error error = { 0 };

    if (!port->base.isolated && port->base.testbed->tester.lanes > 1)
        return error_set(err, -ENOTSUP,
                         "a port that the kernel does not share has one queue; set tester.lanes=1");
    if (port->base.isolated && rte_flow_isolate(id, 1, &error))
        return error_set(err, -ENOTSUP,
                         "its driver refuses isolated mode (%s), and without it the tester would "
                         "take the host's own traffic; use another port",
                         error.message ? error.message : "no reason");
    return 0;
}

/* The IP packet of a full RoCE payload, with the longest headers that come with one. */
static uint32_t packet_bytes(const struct link_conf *link, uint32_t mtu_bytes)
{
    return (link->ip_version == 6 ? IPV6_HEADER_BYTES : IPV4_HEADER_BYTES) + UDP_HEADER_BYTES +
           ROCE_BTH_BYTES + ROCE_RETH_BYTES + mtu_bytes + ROCE_ICRC_BYTES;
}

/* mlx5 gives rxmode.mtu to the kernel's interface, so a shared port must ask for what that has. */
static int64_t choose_mtu(const struct pci_port *port, const struct rte_eth_dev_info *info)
{
    const struct link_conf *link = &port->base.testbed->link;
    char name[IF_NAMESIZE];

    if (port->base.isolated) /* of a bond, the driver may mean the first member */
        return interface_mtu(
            if_indextoname(info->if_index, name) ? name : port->base.kernel.interface.text);
    return (int64_t)min_u64(max_u64(packet_bytes(link, link->mtu_bytes) + 4, RTE_ETHER_MTU),
                            info->max_mtu);
}

static void choose_offloads(struct pci_port *port, const struct rte_eth_dev_info *info,
                            struct rte_eth_conf *conf)
{
    int pacer = port->base.testbed->tester.pacer;
    struct pci_device pci;
    const char *tick =
        pci_parse(port->base.conf->device, &pci) ? pci_argument(&pci, "tx_pp") : NULL;

    port->tick_ns = tick ? (uint32_t)labs(strtol(tick, NULL, 0)) : 0;
    port->base.shared->completion_frames = port->is_mlx5 ? MLX5_COMPLETION_FRAMES : 0;
    conf->rxmode.offloads = info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_TIMESTAMP;
    if (pacer == PACER_AUTO || pacer == PACER_TIMESTAMP)
        conf->txmode.offloads = info->tx_offload_capa & RTE_ETH_TX_OFFLOAD_SEND_ON_TIMESTAMP;
    port->stamps = conf->rxmode.offloads;
    port->schedules = conf->txmode.offloads;
    /* virtio, like most virtual functions, passes only the VLANs that it has been told of. */
    port->filters_vlans = !port->base.isolated && port->base.testbed->link.vlan &&
                          info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
    if (port->filters_vlans)
        conf->rxmode.offloads |= RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
}

int pci_port_find(struct pci_port *port, struct error *err)
{
    struct rte_eth_conf *conf = &port->base.eth;
    struct rte_eth_dev_info info;
    struct rte_ether_addr mac;
    int id = find_id(port->base.kernel.pci.text, &info);

    port->is_mlx5 = device_is_mlx5(&port->base.kernel);
    if (id < 0)
        return explain_absence(port, err);
    port->driver = info.driver_name;
    port->numa_node = port->base.socket = rte_eth_dev_socket_id((uint16_t)id);
    port->base.isolated =
        *port->base.kernel.interface.text || *port->base.kernel.rdma.text || info.if_index;

    int64_t mtu_bytes = choose_mtu(port, &info);

    if (mtu_bytes < 0 || (port->base.isolated && !*port->base.kernel.interface.text))
        return error_set(err, -ENODEV,
                         "its kernel interface is not in this network namespace, so the tester "
                         "cannot answer ARP; run it where the interface is");
    conf->rxmode.mtu = port->ip_mtu_bytes = (uint32_t)mtu_bytes;
    port->base.frame_bytes =
        port->ip_mtu_bytes + RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN;
    if (rte_eth_macaddr_get((uint16_t)id, &mac))
        return error_set(err, -EIO, "it has no MAC address");
    memcpy(&port->base.nic_mac, &mac, sizeof(mac));
    /* By default the NIC's own: port security, and a virtual function, may pass no other. */
    if (!roce_mac_is_set(&port->base.conf->mac))
        port->base.shared->mac = port->base.nic_mac;
    bond_find(&port->bond, &port->base.kernel);
    choose_offloads(port, &info, conf);

    int rc = isolate(port, (uint16_t)id, err);

    return rc ? rc : id;
}

/* DPDK gives a bond's speed as that of all its members. */
static bool read_link(struct pci_port *port)
{
    struct rte_eth_link link;

    if (rte_eth_link_get_nowait(port->base.shared->id, &link) || !link.link_status)
        return false;
    if (port->bond.count)
        port->speed_bps = bond_member_speed_bps(&port->bond);
    else if (link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN)
        port->speed_bps = link.link_speed * UINT64_C(1000000);
    return true;
}

static bool accept_mac(const struct pci_port *port)
{
    struct rte_ether_addr mac;

    memcpy(&mac, &port->base.shared->mac, sizeof(mac));
    return !rte_eth_dev_mac_addr_add(port->base.shared->id, &mac, 0);
}

int pci_port_await_link(struct pci_port *port, struct error *err)
{
    bool negotiates = !port->base.isolated || port->base.link_was_down;
    uint64_t deadline_ns = monotonic_ns() + (negotiates ? LINK_WAIT_NS : 0);

    while (!read_link(port)) {
        if (monotonic_ns() >= deadline_ns || stage_signalled())
            return error_set(err, -ENETDOWN, "it has no link; check the cable and the switch port");
        usleep(LINK_POLL_US);
    }
    if (!port->base.isolated && port_has_second_mac(&port->base) && !accept_mac(port))
        return error_set(err, -ENOTSUP, "it takes no second MAC; leave the port's `mac` out");
    if (port->filters_vlans &&
        rte_eth_dev_vlan_filter(port->base.shared->id, (uint16_t)port->base.testbed->link.vlan, 1))
        return error_set(err, -ENOTSUP, "it takes no frames of VLAN %u; set link.vlan=none",
                         port->base.testbed->link.vlan);
    if (!port->base.isolated && port->base.testbed->link.ip_version == 6 &&
        rte_eth_allmulticast_enable(port->base.shared->id))
        return error_set(err, -ENOTSUP, "it takes no multicast, which IPv6 needs; set link.ip=4");
    return 0;
}

static int check_mtu(const struct pci_port *port, const struct plan *plan, struct error *err)
{
    uint32_t needed_bytes = packet_bytes(&port->base.testbed->link, plan->mtu_bytes);
    int64_t kernel_bytes =
        port->base.isolated ? interface_mtu(port->base.kernel.interface.text) : -1;

    if (kernel_bytes >= 0 && needed_bytes > kernel_bytes)
        return error_set(err, -EINVAL,
                         "the MTU of %s is %u, and mtu %u needs %u; lower link.mtu, or raise the "
                         "interface's, which Anytest leaves alone",
                         port->base.kernel.interface.text, (unsigned)kernel_bytes, plan->mtu_bytes,
                         needed_bytes);
    if (needed_bytes > port->ip_mtu_bytes)
        return error_set(err, -EINVAL,
                         "it was opened for packets of %u bytes, and mtu %u needs %u; lower "
                         "link.mtu",
                         port->ip_mtu_bytes, plan->mtu_bytes, needed_bytes);
    return 0;
}

int pci_port_check(struct pci_port *port, const struct plan *plan, struct error *err)
{
    char speed[UNITS_TEXT_MAX], rate[UNITS_TEXT_MAX];

    read_link(port);
    port->base.shared->outruns_link = port->speed_bps != plan->link_bps;
    units_format(UNITS_RATE, port->speed_bps, speed);
    if (port->speed_bps && plan->link_bps > port->speed_bps)
        return error_set(err, -EINVAL, "%s runs at %s, below the link.rate of %s; set link.rate=%s",
                         port->bond.count ? "a member of its bond" : "it", speed,
                         units_format(UNITS_RATE, plan->link_bps, rate), speed);
    return check_mtu(port, plan, err);
}
