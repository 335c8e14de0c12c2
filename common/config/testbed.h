/*
 * A testbed: where to run. It holds nothing of `model.`, so it is safe to store in a trace.
 * keys_testbed.c and keys_device.c give each field's meaning, bounds and default.
 */
#pragma once

#include "common/config/device_params.h"
#include "common/roce/address.h"

#define TESTBED_HOSTS_MAX 64
#define FLEET_HOSTS_MAX 16384 /* of a testbed that is loaded as a fleet */
#define HOST_PORTS_MAX 16
#define HOST_NICS_MAX 16
#define HOST_CORES_MAX 64
#define LANES_MAX 8
#define BOND_MEMBERS_MAX 8
#define NUMA_NODE_MAX 1023
#define LAUNCH_OPTIONS_MAX 32

enum testbed_kind {
    TESTBED_MODEL,
    TESTBED_LAB,
    TESTBED_HARDWARE,
    TESTBED_NULL
};
static const char *const pacer_names[] = { "auto", "timestamp", "filler", "clock", NULL };
enum pacer {
    PACER_AUTO,
    PACER_TIMESTAMP,
    PACER_FILLER,
    PACER_CLOCK
};
enum filler {
    FILLER_NONE,
    FILLER_LINK_LOCAL,
    FILLER_VLAN,
    FILLER_SELF,
    FILLER_PEER
};
enum launcher {
    LAUNCHER_LOCAL,
    LAUNCHER_SSH,
    LAUNCHER_SLURM,
    LAUNCHER_PERFTEST, /* the host runs nothing of ours */
    LAUNCHER_LAB,
    LAUNCHER_LAB_GUEST, /* "lab-guest" */
};
enum icrc_policy {
    ICRC_NONE, /* false */
    ICRC_ALL,  /* true */
    ICRC_AUTO
};
enum process_mode {
    MODE_AUTO,
    MODE_PROCESSES,
    MODE_SOLO
};

/* Bits, from a list of port_role_names. */
enum port_role {
    PORT_NP = 1,
    PORT_RP = 2,
    PORT_CP_SENDER = 4,
    PORT_CP_RECEIVER = 8
};

extern const char *const port_role_names[];

static inline const char *port_role_name(enum port_role role)
{
    return port_role_names[__builtin_ctz(role)];
}

/* Bits, from a list of names: ["sender", "receiver"]. */
enum nic_role {
    NIC_SENDER = 1,
    NIC_RECEIVER = 2
};

/* A DPDK port, behind which we emulate hosts. */
struct port_conf {
    char name[CONFIG_NAME_MAX];
    char device[CONFIG_TEXT_MAX]; /* "model", "null", "pcap:INTERFACE", or see pci.h */
    uint32_t roles;
    struct roce_ip address, address6; /* the first of `addresses` consecutive ones */
    uint32_t addresses;
    struct roce_mac mac; /* of the emulated hosts; unset: the NIC's, or else a made-up one */
    struct roce_mac gateway_mac; /* unset: the peer's own */
    uint32_t member;             /* of a bond, from 1; 0: the lanes take turns */
    uint32_t numa_node;          /* or CONFIG_ANY */
};

/* An RDMA NIC, driven through verbs. */
struct nic_conf {
    char name[CONFIG_NAME_MAX];
    char device[CONFIG_NAME_MAX]; /* "model", or a libibverbs name such as "mlx5_0" */
    uint32_t port;
    uint32_t roles;
    struct roce_ip address, address6;
    char leaf[CONFIG_NAME_MAX]; /* the switch that it is cabled to, or "" */
    /* Only under perftest: */
    struct roce_mac mac;
    uint32_t gid_index; /* or CONFIG_ANY */
    struct roce_ip control_address;
};

struct host_conf {
    char name[CONFIG_NAME_MAX]; /* letters, digits, '.', '_' and '-': it names files */
    int launcher;               /* enum launcher */
    char login[CONFIG_TEXT_MAX];
    uint32_t *cores; /* none: share the machine and sleep when idle */
    size_t core_count;
    struct port_conf *ports;
    size_t port_count;
    struct nic_conf *nics;
    size_t nic_count;
};

/* `link.` */
struct link_conf {
    uint64_t rate_bps;
    uint32_t mtu_bytes;
    uint32_t vlan;       /* 0: untagged */
    uint32_t ip_version; /* `ip`: 4, or 6 to use every `address6` */
    uint32_t dscp, cnp_dscp;
    bool rate_stated;                /* if not, a PCI port's speed replaces the default */
    uint32_t priority, cnp_priority; /* CONFIG_ANY: DSCP / 8 */
};

/* A class that shares a queue with neither data nor CNPs, whether devices go by DSCP or by tag. */
static inline uint32_t link_other_dscp(const struct link_conf *link)
{
    static const uint8_t choices[] = { 10, 34, 18, 42, 2 };
    const uint8_t *dscp = choices;

    while (*dscp / 8U == link->dscp / 8 || *dscp / 8U == link->cnp_dscp / 8 ||
           *dscp / 8U == link->priority || *dscp / 8U == link->cnp_priority)
        dscp++;
    return *dscp;
}

/* `tester.` */
struct tester_conf {
    uint32_t lanes;
    uint32_t tx_threads; /* 0: 2 when the host's cores allow it, else 1 */
    int pacer;           /* enum pacer */
    int filler;          /* enum filler */
    uint32_t filler_vlan;
    uint32_t numa_range;
    uint64_t address_probe_ns; /* 0: no probe */
    int mode;                  /* enum process_mode */
    int check_icrc;            /* enum icrc_policy */
    bool io_uring;
    bool pcap;
    uint32_t pcap_snap_bytes; /* 0: whole frames */
    uint64_t pcap_limit_bytes;
    uint32_t ring_records; /* a power of two; 0: see pipeline_ring_records() */
    uint64_t lead_ns;
    uint64_t linger_ns;
    uint64_t lease_ns;
    uint64_t hang_timeout_ns, stop_timeout_ns;
    uint32_t restarts, reruns;
    uint64_t min_duration_ns;
    uint64_t max_stall_ns, max_clock_error_ns; /* 0: the analyzer derives them */
};

/* `limits.`: 0 ("unlimited") is none; a hardware testbed must state the first three. */
struct limits_conf {
    uint64_t rate_bps;    /* for each port or NIC */
    uint64_t duration_ns; /* of one trial */
    uint64_t pause_ns;
    bool fill_buffer, share_port;
};

/* `perftest.`: our end of its TCP exchange. */
struct perftest_conf {
    struct roce_ip address;
    uint32_t port;
    uint64_t wait_ns, timeout_ns;
};

/* `launch.`: how hosts are reached by ssh or srun. */
struct launch_conf {
    char ssh_config[CONFIG_TEXT_MAX];
    char (*ssh_options)[CONFIG_TEXT_MAX];
    size_t ssh_option_count;
    char (*srun_options)[CONFIG_TEXT_MAX];
    size_t srun_option_count;
    char dir[CONFIG_TEXT_MAX];
    char program[CONFIG_TEXT_MAX];
    char bundle[CONFIG_TEXT_MAX];
    bool sudo;
    uint64_t timeout_ns; /* 0: the launcher's own */
    uint64_t silence_ns;
    uint32_t fanout;
};

/* `scan.` */
struct scan_conf {
    uint32_t packets, ports;
    uint64_t duration_ns;
    double slow;
    char topology[CONFIG_TEXT_MAX];
};

/* `lab.`: the guest's switch. Like `model.`, these are the device's secrets. */
struct lab_conf {
    uint64_t rate_bps;
    uint64_t buffer_bytes;
    uint64_t red_min_bytes, red_max_bytes;
    double red_probability;
    uint32_t quanta[2]; /* DSCP 24-31, then all others */
};

struct testbed {
    char name[CONFIG_TEXT_MAX];
    char description[CONFIG_TEXT_MAX];
    char twin_of[CONFIG_TEXT_MAX];
    int kind; /* enum testbed_kind */
    double tolerance;
    struct link_conf link;
    struct tester_conf tester;
    struct limits_conf limits;
    struct perftest_conf perftest;
    struct launch_conf launch;
    struct scan_conf scan;
    struct declared declared;
    struct host_conf *hosts;
    size_t host_count;
    bool marking_crosses; /* derived on loading: the model's cp.kmin can lie above its cp.kmax */
};

/* The first host with ports, or NULL. */
static inline const struct host_conf *testbed_tester(const struct testbed *testbed)
{
    for (size_t i = 0; i < testbed->host_count; i++)
        if (testbed->hosts[i].port_count)
            return &testbed->hosts[i];
    return NULL;
}

/* Whether the host that runs perftest is the lab's guest, where no operator is needed. */
static inline bool testbed_boots_perftest(const struct testbed *testbed)
{
    const struct host_conf *tester = testbed_tester(testbed);

    return tester && tester->launcher == LAUNCHER_LAB;
}

/* Of a port, this is the first of its addresses. Both take the link's version of IP. */
static inline const struct roce_ip *port_address(const struct port_conf *port,
                                                 const struct link_conf *link)
{
    return link->ip_version == 6 ? &port->address6 : &port->address;
}

static inline const struct roce_ip *nic_address(const struct nic_conf *nic,
                                                const struct link_conf *link)
{
    return link->ip_version == 6 ? &nic->address6 : &nic->address;
}

/* A MAC for the port's emulated hosts: 02:a8, then the last four bytes of their first address. */
static inline struct roce_mac port_spare_mac(const struct port_conf *port,
                                             const struct link_conf *link)
{
    const uint8_t *ip = port_address(port, link)->bytes;

    return (struct roce_mac){ { 0x02, 0xa8, ip[12], ip[13], ip[14], ip[15] } };
}

static inline const struct roce_ip *nic_control_address(const struct nic_conf *nic)
{
    return roce_ip_is_set(&nic->control_address) ? &nic->control_address : &nic->address;
}

/* Whether the host is remote, and so shares no folder with the orchestrator. */
static inline bool host_is_away(const struct host_conf *host)
{
    return host->launcher == LAUNCHER_SSH || host->launcher == LAUNCHER_SLURM;
}

static inline const char *host_login(const struct host_conf *host)
{
    return host->login[0] ? host->login : host->name;
}
