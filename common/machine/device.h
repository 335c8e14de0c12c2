/* From a testbed's port or NIC to the kernel's names for it. */
#pragma once

#include "common/config/testbed.h"
#include "common/machine/sysfs.h"

enum device_kind {
    DEVICE_EMULATED, /* the model's, or null: the kernel knows nothing of it */
    DEVICE_NIC,
    DEVICE_PCI_PORT,
    DEVICE_PCAP_PORT,
};

struct gid {
    struct roce_ip address;
    unsigned index;
    bool roce_v2;
    struct sysfs_text interface;
};

/* A name is "" where there is no such thing. */
struct device {
    char name[CONFIG_NAME_MAX]; /* the testbed's */
    enum device_kind kind;
    struct sysfs_text rdma; /* "mlx5_0" */
    uint32_t port;
    struct sysfs_text pci;       /* "0000:3b:00.0" */
    struct sysfs_text interface; /* "bond0.100" */
    /* The physical interfaces under it; without any, one that is "". */
    struct sysfs_text members[BOND_MEMBERS_MAX];
    size_t member_count;
};

static inline size_t device_count(const struct host_conf *host)
{
    return host->port_count + host->nic_count;
}

/* A host's ports, and then its NICs. */
void device_find(const struct testbed *testbed, const struct host_conf *host, size_t index,
                 struct device *device);

/* An RDMA device's port, on the interface that has `address` or else on its own. */
void device_find_rdma(const char *rdma, uint32_t port, const struct roce_ip *address,
                      struct device *device);

/* The same for whatever RDMA device lies under an interface; false if none does. */
bool device_find_under(const char *interface, struct device *device);

/* A struct device for each RDMA port of this host that is not InfiniBand's. Unref it. */
GArray *device_list_roce_ports(void);

/* Where its hw_counters lie. Some drivers keep them for the device, and not for each port. */
struct sysfs_text device_counters_folder(const struct device *device);

/* How long the kernel may answer for hw_counters from its cache; 0 if the device has none. */
uint64_t device_counters_cache_ns(const struct device *device);

/* Reads the first entry in use from `gid->index` on; false if there is none. */
bool device_next_gid(const struct device *device, struct gid *gid);

/* The entry with that address, RoCE v2 for choice. */
bool device_gid_of(const struct device *device, const struct roce_ip *address, struct gid *gid);

/* Of a member, or failing that of the device. */
struct sysfs_text device_member_pci(const struct device *device, size_t member);

/* Whether the kernel drives the function with mlx5, and so shares it with DPDK. */
bool device_is_mlx5(const struct device *device);

/* Of one member, which is what a flow can use; 0 if it is unknown. */
uint64_t device_speed_bps(const struct device *device);

/* firmware, board, hardware, driver, driver_version and kernel, as far as they are known. */
json_t *device_versions(const struct device *device);

/* What an IP packet holds beside a RoCE MTU of payload, as the device's sender reckons it. */
uint32_t device_header_bytes(const struct device *device, uint32_t ip_version);

/* The largest RoCE MTU that fits an interface's; 0 if none does. */
uint32_t device_roce_mtu(int64_t interface_mtu, uint32_t header_bytes);

/* The DSCP that the vendor's driver puts on every QP, whatever it asks for; -1 if none. */
int64_t device_forced_dscp(const struct device *device);

/* RoCE v2, and not fe80::/10. */
static inline bool gid_is_routable(const struct gid *gid)
{
    return gid->roce_v2 && !(gid->address.bytes[0] == 0xfe && gid->address.bytes[1] >> 6 == 2);
}
