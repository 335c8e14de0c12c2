/* What the primary knows of a port on a real fabric: a PCI function, or a kernel interface. */
#pragma once

#include "common/machine/device.h"
#include "primary/nic/alignment.h"
#include "primary/nic/bond.h"
#include "primary/nic/clock_reader.h"
#include "primary/nic/steering.h"
#include "primary/primary.h"

struct port_drops {
    uint64_t missed;    /* our queues were full */
    uint64_t discarded; /* the NIC's own buffer was, as when PCIe is too slow; anybody's frames */
};

struct real_port {
    const struct port_conf *conf;
    const struct testbed *testbed;
    struct shm_port *shared;
    struct device kernel;          /* the kernel's names for it */
    struct neighbours *neighbours; /* NULL once there is nothing to listen for */
    json_t *notes;                 /* what the user should know, as sentences */
    uint64_t fillers_seen;         /* at the trial's load */

    /* The rest is a PCI port's. */
    bool is_pci;
    bool isolated; /* the kernel keeps it, and we get what our rules match */
    bool is_mlx5;
    bool stamps, schedules;
    bool filters_vlans;
    bool link_was_down; /* or its interface, or DPDK has reset it */
    uint32_t tick_ns;   /* of a ConnectX-6 Dx's send scheduler: tx_pp */
    struct roce_mac nic_mac;
    const char *driver;
    int numa_node; /* or -1 */
    bool far_memory;
    uint64_t speed_bps; /* of one member; 0 if it does not say */
    uint32_t ip_mtu_bytes;
    struct bond bond;
    struct steering steering;
    struct clock_reader reader;
    struct alignment alignment;
    uint64_t read_ns;
    uint32_t samples_taken;
    int64_t rdma_packets; /* when it was opened */
    uint64_t answers_counted;
    uint64_t schedule_errors; /* at the trial's load */
    struct port_drops drops;  /* when the trial was armed */
};

/* The IP packet of a full RoCE payload, with the longest headers that come with one. */
static inline uint32_t real_port_packet_bytes(const struct link_conf *link, uint32_t mtu_bytes)
{
    const uint32_t udp_to_icrc_bytes = 8 + 12 + 16 + 4; /* UDP, BTH, RETH, ICRC */

    return (link->ip_version == 6 ? 40 : 20) + udp_to_icrc_bytes + mtu_bytes;
}

/* Whether a PCI port's emulated hosts have another MAC than the NIC. */
static inline bool real_port_has_own_mac(const struct real_port *port)
{
    return port->is_pci && memcmp(&port->shared->mac, &port->nic_mac, sizeof(port->nic_mac)) != 0;
}

#define real_port_note(port, ...) json_array_append_new((port)->notes, json_sprintf(__VA_ARGS__))
