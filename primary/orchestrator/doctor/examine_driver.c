/* Whether a port or NIC exists, and has a driver through which we can open it. */
#include <errno.h>
#include <stdio.h>

#include "common/machine/interface.h"
#include "primary/orchestrator/doctor/examine.h"
#include "primary/orchestrator/system/message.h"

#define VENDOR_MELLANOX 0x15b3

/* "mlx5_0 (0000:3b:00.0), mlx5_1 (0000:3b:00.1)" */
static void remedy_with_present_devices(struct checkup *checkup, const char *otherwise)
{
    json_t *names = sysfs_names("class/infiniband"), *name;
    struct error list = { "" };
    struct device device;
    size_t i;

    json_array_foreach (names, i, name) {
        device_find_rdma(json_string_value(name), 1, NULL, &device);
        error_format(&list, "%s%s%s (%s)", list.text, i ? ", " : "", device.rdma.text,
                     *device.pci.text ? device.pci.text : "software");
    }
    if (*list.text)
        checkup_remedy(checkup, "Correct `device`. This host has %s.", list.text);
    else
        checkup_remedy(checkup, "This host has no RDMA device at all. %s", otherwise);
    json_decref(names);
}

/* The character device through which libibverbs, and so DPDK's mlx5 driver, reach it. */
static bool can_open_verbs(struct checkup *checkup, const struct device *device)
{
    json_t *names = sysfs_names("class/infiniband_verbs"), *name;
    struct sysfs_text node = { "" };
    size_t i;

    json_array_foreach (names, i, name)
        if (!strcmp(sysfs_line("class/infiniband_verbs/%s/ibdev", json_string_value(name)).text,
                    device->rdma.text))
            node = sysfs_text_of(json_string_value(name));
    json_decref(names);
    if (!*node.text) {
        checkup_add(checkup, OUTCOME_BLOCKS, "driver", "%s has no device for user programs",
                    device->rdma.text);
        checkup_remedy(checkup, "`modprobe ib_uverbs`");
        return false;
    }
    int rc = sysfs_access("../dev/infiniband/%s", node.text);

    if (!rc)
        return true;
    checkup_add(checkup, OUTCOME_BLOCKS, "driver", "/dev/infiniband/%s: %s", node.text,
                strerror(-rc));
    checkup_remedy(checkup, rc == -ENOENT
                                ? "Give the container the devices in /dev/infiniband."
                                : "Install rdma-core, whose udev rules open it to every user.");
    return false;
}

static bool is_roce(struct checkup *checkup, const struct device *device)
{
    const char *rdma = device->rdma.text;

    if (sysfs_access("class/infiniband/%s/ports/%u", rdma, device->port)) {
        checkup_add(checkup, OUTCOME_BLOCKS, "driver", "%s has no port %u", rdma, device->port);
        checkup_remedy(checkup, "Correct `port`; `rdma link` lists them.");
        return false;
    }
    if (strcmp(sysfs_line("class/infiniband/%s/ports/%u/link_layer", rdma, device->port).text,
               "InfiniBand") != 0)
        return true;
    checkup_add(checkup, OUTCOME_BLOCKS, "driver", "%s runs InfiniBand, and RoCE needs Ethernet",
                rdma);
    checkup_remedy(checkup, "Name another device. `mlxconfig set LINK_TYPE_P1=ETH` and a reboot "
                            "change a ConnectX's, which then leaves the InfiniBand fabric.");
    return false;
}

static bool nic_exists(struct checkup *checkup, const struct device *device)
{
    if (!sysfs_access("class/infiniband/%s", device->rdma.text))
        return true;
    checkup_add(checkup, OUTCOME_BLOCKS, "driver", "there is no RDMA device %s", device->rdma.text);
    remedy_with_present_devices(checkup, "Load its driver, such as with `modprobe mlx5_ib`.");
    return false;
}

/* In a RoCE bond the first function has the only RDMA device. */
static void explain_no_rdma(struct checkup *checkup, const struct device *device)
{
    checkup_add(checkup, OUTCOME_BLOCKS, "driver",
                "%s has no RDMA device, through which DPDK's mlx5 driver works", device->pci.text);
    for (size_t i = 0; i < device->member_count; i++) {
        struct sysfs_text other = device_member_pci(device, i);

        if (sysfs_access("bus/pci/devices/%s/infiniband", other.text) ||
            !strcmp(other.text, device->pci.text))
            continue;
        checkup_remedy(checkup, "It is a member of the RoCE bond %s, which is one port: name %s.",
                       device->interface.text, other.text);
        return;
    }
    checkup_remedy(checkup, "`modprobe mlx5_ib`");
}

static bool function_has_mlx5(struct checkup *checkup, const struct device *device)
{
    const char *pci = device->pci.text;
    struct sysfs_text driver = sysfs_link("bus/pci/devices/%s/driver", pci);

    if (sysfs_access("bus/pci/devices/%s", pci)) {
        checkup_add(checkup, OUTCOME_BLOCKS, "driver", "there is no PCI device %s", pci);
        remedy_with_present_devices(checkup, "`lspci -D` lists its PCI devices.");
        return false;
    }
    if (!strcmp(driver.text, "mlx5_core")) {
        if (!*device->rdma.text)
            explain_no_rdma(checkup, device);
        return *device->rdma.text;
    }
    bool mellanox = sysfs_number("bus/pci/devices/%s/vendor", pci) == VENDOR_MELLANOX;

    if (!mellanox && !strcmp(driver.text, "vfio-pci"))
        return true;
    checkup_add(checkup, OUTCOME_BLOCKS, "driver", "%s is bound to %s", pci,
                *driver.text ? driver.text : "no driver");
    if (mellanox)
        checkup_remedy(checkup,
                       "DPDK shares a ConnectX with its kernel driver: "
                       "`dpdk-devbind.py --bind mlx5_core %s`",
                       pci);
    else
        checkup_remedy(
            checkup,
            "Only an mlx5 NIC can be a port while the kernel keeps it. "
            "`dpdk-devbind.py --bind vfio-pci %s` takes it from the host, with all its traffic.",
            pci);
    return false;
}

static bool interface_exists(struct checkup *checkup, const struct device *device)
{
    if (interface_mtu(device->interface.text) >= 0)
        return true;
    checkup_add(checkup, OUTCOME_BLOCKS, "driver", "there is no interface %s",
                device->interface.text);
    checkup_remedy(checkup, "Correct `device`; `ip link` lists them.");
    return false;
}

static void describe(struct checkup *checkup, const struct device *device)
{
    json_t *versions = device_versions(device), *value;
    struct error text = { "" };
    const char *name;

    json_object_del(versions, "kernel");
    json_object_foreach (versions, name, value)
        error_format(&text, "%s, %s %s", text.text,
                     strcmp(name, "driver_version") ? name : "version", json_string_value(value));
    checkup_add(checkup, OUTCOME_OK, "driver", "%s%s%s%s",
                *device->rdma.text ? device->rdma.text : device->interface.text,
                *device->rdma.text && *device->pci.text ? " at " : "", device->pci.text, text.text);
    json_decref(versions);
}

bool examine_driver(struct checkup *checkup, const struct device *device)
{
    bool usable = device->kind == DEVICE_NIC        ? nic_exists(checkup, device)
                  : device->kind == DEVICE_PCI_PORT ? function_has_mlx5(checkup, device)
                                                    : interface_exists(checkup, device);

    if (usable && *device->rdma.text)
        usable = is_roce(checkup, device) && can_open_verbs(checkup, device);
    if (usable)
        describe(checkup, device);
    return usable;
}
