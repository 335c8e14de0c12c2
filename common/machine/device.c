#include "common/machine/device.h"

#include <sys/utsname.h>

#include "common/config/pci.h"
#include "common/config/port_kind.h"
#include "common/machine/interface.h"

#define LOWER "lower_"
#define STACK_MAX 32 /* interfaces under one, such as a VLAN's bond and its members */
#define LIFESPAN_DEFAULT_MS 10
#define LIFESPAN_MAX_MS 10000  /* the kernel's own limit */
#define JIFFY_MAX_MS 10        /* it ages the cache in these */
#define KERNEL_HEADER_BYTES 96 /* what iboe_get_mtu() takes off an MTU for any RoCE packet */
#define ROCE_HEADER_BYTES 40   /* UDP, BTH, RETH and ICRC */

static struct sysfs_text rdma_of(const char *pci)
{
    g_auto(GStrv) names = sysfs_list("bus/pci/devices/%s/infiniband", pci);

    return sysfs_text_of(*names ? *names : "");
}

/* Walks down from the device's interface, level by level, to those with none under them. */
static void find_members(struct device *device)
{
    g_autoptr(GPtrArray) stack = g_ptr_array_new_with_free_func(g_free);

    if (*device->interface.text)
        g_ptr_array_add(stack, g_strdup(device->interface.text));
    for (size_t i = 0; i < min_u64(stack->len, STACK_MAX); i++) {
        const char *name = stack->pdata[i];
        struct sysfs_text slaves = sysfs_line("class/net/%s/bonding/slaves", name);
        const char *prefix = *slaves.text ? "" : LOWER;
        g_auto(GStrv) below =
            *slaves.text ? g_strsplit(slaves.text, " ", 0) : sysfs_list("class/net/%s", name);
        size_t before = stack->len;

        for (char **lower = below; *lower; lower++)
            if (**lower && g_str_has_prefix(*lower, prefix))
                g_ptr_array_add(stack, g_strdup(*lower + strlen(prefix)));
        if (stack->len == before && device->member_count < BOND_MEMBERS_MAX)
            device->members[device->member_count++] = sysfs_text_of(name);
    }
    device->member_count = max_u64(device->member_count, 1);
}

/* In switchdev mode a function has representors too; the uplink's port name is "p0". */
static struct sysfs_text uplink_of(const char *pci)
{
    g_auto(GStrv) names = sysfs_list("bus/pci/devices/%s/net", pci);
    const char *uplink = *names ? *names : "";

    for (char **name = names; *name; name++) {
        struct sysfs_text port = sysfs_line("class/net/%s/phys_port_name", *name);

        if (port.text[0] == 'p' && g_ascii_isdigit(port.text[1]))
            uplink = *name;
    }
    return sysfs_text_of(uplink);
}

static struct sysfs_text bond_or_itself(struct sysfs_text interface)
{
    struct sysfs_text master = sysfs_link("class/net/%s/master", interface.text);

    return *master.text && !sysfs_access("class/net/%s/bonding", master.text) ? master : interface;
}

bool device_next_gid(const struct device *device, struct gid *gid)
{
    const char *rdma = device->rdma.text;

    for (; !sysfs_access("class/infiniband/%s/ports/%u/gids/%u", rdma, device->port, gid->index);
         gid->index++) {
        struct sysfs_text text =
            sysfs_line("class/infiniband/%s/ports/%u/gids/%u", rdma, device->port, gid->index);

        /* An entry that is not in use has no type, whatever its address reads as. */
        struct sysfs_text type = sysfs_line("class/infiniband/%s/ports/%u/gid_attrs/types/%u", rdma,
                                            device->port, gid->index);

        if (!*type.text || roce_ip_parse(text.text, &gid->address) ||
            !roce_ip_is_set(&gid->address))
            continue;
        gid->roce_v2 = !strcmp(type.text, "RoCE v2");
        gid->interface = sysfs_line("class/infiniband/%s/ports/%u/gid_attrs/ndevs/%u", rdma,
                                    device->port, gid->index);
        return true;
    }
    return false;
}

bool device_gid_of(const struct device *device, const struct roce_ip *address, struct gid *gid)
{
    bool found = false;

    for (struct gid next = { 0 }; device_next_gid(device, &next); next.index++) {
        if (!roce_ip_equal(&next.address, address))
            continue;
        *gid = next;
        found = true;
        if (next.roce_v2)
            break;
    }
    return found;
}

void device_find_rdma(const char *rdma, uint32_t port, const struct roce_ip *address,
                      struct device *device)
{
    struct sysfs_text parent = sysfs_link("class/infiniband/%s/device", rdma);
    struct gid gid = { 0 };

    *device = (struct device){ .kind = DEVICE_NIC, .rdma = sysfs_text_of(rdma), .port = port };
    g_strlcpy(device->name, rdma, sizeof(device->name));
    if (*parent.text && !sysfs_access("bus/pci/devices/%s", parent.text))
        device->pci = parent;
    if ((address && device_gid_of(device, address, &gid)) || device_next_gid(device, &gid))
        device->interface = gid.interface;
    if (!*device->interface.text && *device->pci.text)
        device->interface = bond_or_itself(uplink_of(device->pci.text));
    find_members(device);
}

bool device_find_under(const char *interface, struct device *device)
{
    *device =
        (struct device){ .kind = DEVICE_NIC, .port = 1, .interface = sysfs_text_of(interface) };
    find_members(device);
    for (size_t i = 0; i < device->member_count && !*device->rdma.text; i++) {
        device->pci = device_member_pci(device, i);
        device->rdma = rdma_of(device->pci.text);
    }
    return *device->rdma.text;
}

static void find_port(const struct port_conf *port, struct device *device)
{
    struct pci_device pci;

    *device = (struct device){ .port = 1 };
    if (port_kind_of(port->device)->target == TARGET_INTERFACE) {
        device->kind = DEVICE_PCAP_PORT;
        device->interface = sysfs_text_of(port_target_of(port->device));
    } else if (pci_parse(port->device, &pci)) {
        device->kind = DEVICE_PCI_PORT;
        device->pci = sysfs_text_of(pci.address);
        device->rdma = rdma_of(pci.address);
        device->interface = bond_or_itself(uplink_of(pci.address));
    }
    find_members(device);
    memcpy(device->name, port->name, sizeof(device->name));
}

void device_find(const struct testbed *testbed, const struct host_conf *host, size_t index,
                 struct device *device)
{
    if (index < host->port_count) {
        find_port(&host->ports[index], device);
        return;
    }
    const struct nic_conf *nic = &host->nics[index - host->port_count];

    if (testbed->kind == TESTBED_MODEL)
        *device = (struct device){ .kind = DEVICE_EMULATED };
    else
        device_find_rdma(nic->device, nic->port, nic_address(nic, &testbed->link), device);
    memcpy(device->name, nic->name, sizeof(device->name));
}

struct sysfs_text device_member_pci(const struct device *device, size_t member)
{
    struct sysfs_text pci = sysfs_link("class/net/%s/device", device->members[member].text);

    return *pci.text && !sysfs_access("bus/pci/devices/%s", pci.text) ? pci : device->pci;
}

bool device_is_mlx5(const struct device *device)
{
    return !strcmp(sysfs_link("bus/pci/devices/%s/driver", device->pci.text).text, "mlx5_core");
}

uint64_t device_speed_bps(const struct device *device)
{
    for (size_t i = 0; i < device->member_count; i++) {
        int64_t mbps = sysfs_number("class/net/%s/speed", device->members[i].text);

        if (mbps > 0 && mbps < UINT32_MAX)
            return (uint64_t)mbps * 1000000;
    }
    return 0;
}

/* Takes the first of the two that says something. */
static void add_version(json_t *versions, const char *key, const char *value, const char *otherwise)
{
    if (*value || (*otherwise && strcmp(otherwise, "N/A") != 0))
        json_object_set_new(versions, key,
                            json_string(sysfs_text_of(*value ? value : otherwise).text));
}

json_t *device_versions(const struct device *device)
{
    const char *rdma = device->rdma.text;
    struct sysfs_text driver = sysfs_link("bus/pci/devices/%s/driver", device->pci.text);
    struct sysfs_text firmware = sysfs_line("class/infiniband/%s/fw_ver", rdma);
    struct ethtool_drvinfo ethtool = interface_driver(device->members[0].text);
    json_t *versions = json_object();
    struct utsname system;

    /* Soft-RoCE has no firmware, and says 0.0.0. */
    add_version(versions, "firmware", strcmp(firmware.text, "0.0.0") ? firmware.text : "",
                ethtool.fw_version);
    add_version(versions, "hardware", sysfs_line("class/infiniband/%s/hca_type", rdma).text, "");
    add_version(versions, "board", sysfs_line("class/infiniband/%s/board_id", rdma).text, "");
    add_version(versions, "driver", driver.text, ethtool.driver);
    add_version(versions, "driver_version", sysfs_line("module/%s/version", driver.text).text,
                ethtool.version);
    if (!uname(&system))
        add_version(versions, "kernel", system.release, "");
    return versions;
}

uint32_t device_header_bytes(const struct device *device, uint32_t ip_version)
{
    if (device->kind == DEVICE_NIC)
        return KERNEL_HEADER_BYTES;
    return (ip_version == 6 ? 40 : 20) + ROCE_HEADER_BYTES;
}

uint32_t device_roce_mtu(int64_t interface_mtu, uint32_t header_bytes)
{
    for (uint32_t mtu = 4096; mtu >= 256; mtu /= 2)
        if (mtu + header_bytes <= interface_mtu)
            return mtu;
    return 0;
}

int64_t device_forced_dscp(const struct device *device)
{
    static const char global[] = "Global tclass=";
    struct sysfs_text line =
        sysfs_line("class/infiniband/%s/tc/%u/traffic_class", device->rdma.text, device->port);

    if (strncmp(line.text, global, strlen(global)) != 0)
        return -1;
    return (strtoll(line.text + strlen(global), NULL, 10) & UINT8_MAX) >> 2;
}

struct sysfs_text device_counters_folder(const struct device *device)
{
    struct sysfs_text folder;

    snprintf(folder.text, sizeof(folder.text), "class/infiniband/%.128s/ports/%u/hw_counters",
             device->rdma.text, device->port);
    if (sysfs_access("%s", folder.text))
        snprintf(folder.text, sizeof(folder.text), "class/infiniband/%.128s/hw_counters",
                 device->rdma.text);
    return folder;
}

uint64_t device_counters_cache_ns(const struct device *device)
{
    struct sysfs_text folder = device_counters_folder(device);
    int64_t lifespan_ms = sysfs_number("%s/lifespan", folder.text);

    if (sysfs_access("%s", folder.text))
        return 0;
    if (lifespan_ms < 0)
        lifespan_ms = LIFESPAN_DEFAULT_MS;
    return (min_u64((uint64_t)lifespan_ms, LIFESPAN_MAX_MS) + JIFFY_MAX_MS) * NS_PER_MS;
}

GArray *device_list_roce_ports(void)
{
    GArray *devices = g_array_new(false, false, sizeof(struct device));
    g_auto(GStrv) names = sysfs_list("class/infiniband");
    struct device device;

    for (char **name = names; *name; name++) {
        g_auto(GStrv) ports = sysfs_list("class/infiniband/%s/ports", *name);

        for (char **port = ports; *port; port++) {
            if (!strcmp(sysfs_line("class/infiniband/%s/ports/%s/link_layer", *name, *port).text,
                        "InfiniBand"))
                continue;
            device_find_rdma(*name, (uint32_t)strtoul(*port, NULL, 10), NULL, &device);
            g_array_append_val(devices, device);
        }
    }
    return devices;
}
