/* Whether a port or NIC exists, and has a driver through which we can open it. */
#include <errno.h>

#include "common/machine/interface.h"
#include "common/util/text.h"
#include "primary/orchestrator/checks/host_checks.h"
#include "primary/orchestrator/inspect/snapshot.h"

#define VENDOR_MELLANOX 0x15b3

/* "mlx5_0 (0000:3b:00.0), mlx5_1 (0000:3b:00.1)" */
static void remedy_with_present_devices(struct check_list *checks, const char *otherwise)
{
    g_auto(GStrv) names = sysfs_list("class/infiniband");
    const char *list = "";
    struct device device;

    for (char **name = names; *name; name++) {
        device_find_rdma(*name, 1, NULL, &device);
        list = text_join(
            list, ", ",
            textf("%s (%s)", device.rdma.text, *device.pci.text ? device.pci.text : "software"));
    }
    if (*list)
        check_remedy(checks, "Correct `device`. This host has %s.", list);
    else
        check_remedy(checks, "This host has no RDMA device at all. %s", otherwise);
}

/* The character device through which libibverbs, and so DPDK's mlx5 driver, reach it. */
static bool can_open_verbs(struct check_list *checks, const struct device *device)
{
    g_auto(GStrv) names = sysfs_list("class/infiniband_verbs");
    struct sysfs_text node = { "" };

    for (char **name = names; *name; name++)
        if (!strcmp(sysfs_line("class/infiniband_verbs/%s/ibdev", *name).text, device->rdma.text))
            node = sysfs_text_of(*name);
    if (!*node.text) {
        check_add(checks, CHECK_BLOCKS, "driver", "%s has no device for user programs",
                  device->rdma.text);
        check_remedy(checks, "`modprobe ib_uverbs`");
        return false;
    }
    int rc = sysfs_access("../dev/infiniband/%s", node.text);

    if (!rc)
        return true;
    check_add(checks, CHECK_BLOCKS, "driver", "/dev/infiniband/%s: %s", node.text, strerror(-rc));
    check_remedy(checks, rc == -ENOENT
                             ? "Give the container the devices in /dev/infiniband."
                             : "Install rdma-core, whose udev rules open it to every user.");
    return false;
}

static bool is_roce(struct check_list *checks, const struct device *device)
{
    const char *rdma = device->rdma.text;

    if (sysfs_access("class/infiniband/%s/ports/%u", rdma, device->port)) {
        check_add(checks, CHECK_BLOCKS, "driver", "%s has no port %u", rdma, device->port);
        check_remedy(checks, "Correct `port`; `rdma link` lists them.");
        return false;
    }
    if (strcmp(sysfs_line("class/infiniband/%s/ports/%u/link_layer", rdma, device->port).text,
               "InfiniBand") != 0)
        return true;
    check_add(checks, CHECK_BLOCKS, "driver", "%s runs InfiniBand, and RoCE needs Ethernet", rdma);
    check_remedy(checks, "Name another device. `mlxconfig set LINK_TYPE_P1=ETH` and a reboot "
                         "change a ConnectX's, which then leaves the InfiniBand fabric.");
    return false;
}

static bool nic_exists(struct check_list *checks, const struct device *device)
{
    if (!sysfs_access("class/infiniband/%s", device->rdma.text))
        return true;
    check_add(checks, CHECK_BLOCKS, "driver", "there is no RDMA device %s", device->rdma.text);
    remedy_with_present_devices(checks, "Load its driver, such as with `modprobe mlx5_ib`.");
    return false;
}

/* In a RoCE bond the first function has the only RDMA device. */
static void explain_no_rdma(struct check_list *checks, const struct device *device)
{
    check_add(checks, CHECK_BLOCKS, "driver",
              "%s has no RDMA device, through which DPDK's mlx5 driver works", device->pci.text);
    for (size_t i = 0; i < device->member_count; i++) {
        struct sysfs_text other = device_member_pci(device, i);

        if (sysfs_access("bus/pci/devices/%s/infiniband", other.text) ||
            !strcmp(other.text, device->pci.text))
            continue;
        check_remedy(checks, "It is a member of the RoCE bond %s, which is one port: name %s.",
                     device->interface.text, other.text);
        return;
    }
    check_remedy(checks, "`modprobe mlx5_ib`");
}

static bool function_has_mlx5(struct check_list *checks, const struct device *device)
{
    const char *pci = device->pci.text;
    struct sysfs_text driver = sysfs_link("bus/pci/devices/%s/driver", pci);

    if (sysfs_access("bus/pci/devices/%s", pci)) {
        check_add(checks, CHECK_BLOCKS, "driver", "there is no PCI device %s", pci);
        remedy_with_present_devices(checks, "`lspci -D` lists its PCI devices.");
        return false;
    }
    if (!strcmp(driver.text, "mlx5_core")) {
        if (!*device->rdma.text)
            explain_no_rdma(checks, device);
        return *device->rdma.text;
    }
    bool mellanox = sysfs_number("bus/pci/devices/%s/vendor", pci) == VENDOR_MELLANOX;

    if (!mellanox && !strcmp(driver.text, "vfio-pci"))
        return true;
    check_add(checks, CHECK_BLOCKS, "driver", "%s is bound to %s", pci,
              *driver.text ? driver.text : "no driver");
    if (mellanox)
        check_remedy(checks,
                     "DPDK shares a ConnectX with its kernel driver: "
                     "`dpdk-devbind.py --bind mlx5_core %s`",
                     pci);
    else
        check_remedy(
            checks,
            "Only an mlx5 NIC can be a port while the kernel keeps it. "
            "`dpdk-devbind.py --bind vfio-pci %s` takes it from the host, with all its traffic.",
            pci);
    return false;
}

static bool interface_exists(struct check_list *checks, const struct device *device)
{
    if (interface_mtu(device->interface.text) >= 0)
        return true;
    check_add(checks, CHECK_BLOCKS, "driver", "there is no interface %s", device->interface.text);
    check_remedy(checks, "Correct `device`; `ip link` lists them.");
    return false;
}

static void describe(struct check_list *checks, const struct device *device)
{
    check_add(checks, CHECK_OK, "driver", "%s%s%s%s",
              *device->rdma.text ? device->rdma.text : device->interface.text,
              *device->rdma.text && *device->pci.text ? " at " : "", device->pci.text,
              snapshot_versions_text(device));
}

bool check_driver(struct check_list *checks, const struct device *device)
{
    bool usable = device->kind == DEVICE_NIC        ? nic_exists(checks, device)
                  : device->kind == DEVICE_PCI_PORT ? function_has_mlx5(checks, device)
                                                    : interface_exists(checks, device);

    if (usable && *device->rdma.text)
        usable = is_roce(checks, device) && can_open_verbs(checks, device);
    if (usable)
        describe(checks, device);
    return usable;
}
