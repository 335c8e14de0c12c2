/* Whether a port or NIC is set up as the testbed says. A link.rate or link.mtu of 0 asks nothing.
 */
#include <inttypes.h>
#include <stdio.h>

#include "common/config/units.h"
#include "common/machine/interface.h"
#include "common/machine/pauses.h"
#include "common/util/member.h"
#include "primary/orchestrator/doctor/examine.h"
#include "primary/orchestrator/inspect/snapshot.h"

static void examine_iommu(struct checkup *checkup, const struct device *device)
{
    const char *pci = device->pci.text;
    struct sysfs_text type = sysfs_line("bus/pci/devices/%s/iommu_group/type", pci);
    bool grouped = !sysfs_access("bus/pci/devices/%s/iommu_group", pci);

    if (!grouped && !strcmp(sysfs_link("bus/pci/devices/%s/driver", pci).text, "vfio-pci")) {
        checkup_add(checkup, OUTCOME_BLOCKS, "IOMMU", "it is off, and vfio-pci needs it");
        checkup_remedy(checkup, "Enable it in the BIOS, and boot with `intel_iommu=on iommu=pt`.");
    } else if (!strncmp(type.text, "DMA", 3)) {
        checkup_add(checkup, OUTCOME_WARN, "IOMMU",
                    "it translates this device's DMA, which can lower its packet rate");
        checkup_remedy(checkup, "If a run falls short of its rate, boot with `iommu=pt` (on Arm, "
                                "`iommu.passthrough=1`); devices are then not isolated.");
    } else {
        checkup_add(checkup, OUTCOME_OK, "IOMMU", "%s",
                    !grouped                         ? "off, and not needed"
                    : !strcmp(type.text, "identity") ? "in pass-through"
                                                     : "on");
    }
}

static bool warn_of_members(struct checkup *checkup, const struct device *device)
{
    for (size_t i = 0; device->member_count > 1 && i < device->member_count; i++) {
        if (interface_is_up(device->members[i].text))
            continue;
        checkup_add(checkup, OUTCOME_WARN, "link", "%s, a member of %s, is down",
                    device->members[i].text, device->interface.text);
        checkup_remedy(checkup, "Check its cable and switch port, or see that no port's `member` "
                                "names it.");
        return true;
    }
    return false;
}

static void examine_link(struct checkup *checkup, const struct link_conf *link,
                         const struct device *device)
{
    const char *name = device->interface.text;
    uint64_t speed_bps = *device->pci.text ? device_speed_bps(device) : 0;
    char speed[UNITS_TEXT_MAX], stated[UNITS_TEXT_MAX];

    units_format(UNITS_RATE, speed_bps, speed);
    if (!interface_is_up(name)) {
        checkup_add(checkup, OUTCOME_BLOCKS, "link", "%s is down", name);
        checkup_remedy(checkup, "`ip link set %s up`, then check the cable and the switch port.",
                       name);
    } else if (speed_bps && speed_bps < link->rate_bps) {
        checkup_add(checkup, OUTCOME_FAIL, "link", "%s runs at %s%s, but link.rate is %s", name,
                    speed, device->member_count > 1 ? " a member" : "",
                    units_format(UNITS_RATE, link->rate_bps, stated));
        checkup_remedy(checkup, "Set link.rate = \"%s\", or find why the link is that slow.",
                       speed);
    } else if (!warn_of_members(checkup, device)) {
        checkup_add(checkup, OUTCOME_OK, "link", "%s is up%s%s%s", name, speed_bps ? " at " : "",
                    speed_bps ? speed : "",
                    speed_bps && device->member_count > 1 ? " a member" : "");
    }
}

static void examine_mtu(struct checkup *checkup, const struct link_conf *link,
                        const struct device *device)
{
    const char *name = device->interface.text;
    int64_t mtu = interface_mtu(name);
    uint32_t headers = device_header_bytes(device, link->ip_version);
    uint32_t carried = device_roce_mtu(mtu, headers);

    if (carried >= link->mtu_bytes) {
        checkup_add(checkup, OUTCOME_OK, "MTU", "%" PRId64 " on %s carries a RoCE MTU of %u", mtu,
                    name, carried);
        return;
    }
    checkup_add(checkup, OUTCOME_FAIL, "MTU",
                "%" PRId64 " on %s carries a RoCE MTU of %u, but link.mtu is %u", mtu, name,
                carried, link->mtu_bytes);
    checkup_remedy(checkup,
                   "Lower link.mtu. Or, if the switches carry it, `ip link set %s mtu %u`, which "
                   "interrupts its traffic.",
                   name, link->mtu_bytes + headers);
}

/* Without those that only reach the link. */
static struct error list_gids(const struct device *device)
{
    struct error list = { "" };
    char text[ROCE_IP_TEXT_MAX];

    for (struct gid gid = { 0 }; device_next_gid(device, &gid); gid.index++)
        if (gid_is_routable(&gid))
            error_format(&list, "%s%s%s (index %u, %s)", list.text, *list.text ? ", " : "",
                         roce_ip_format(&gid.address, text), gid.index, gid.interface.text);
    return list;
}

static void examine_any_gid(struct checkup *checkup, const struct device *device)
{
    struct error list = list_gids(device);

    checkup_add(checkup, *list.text ? OUTCOME_OK : OUTCOME_WARN, "GID", "RoCE v2 has %s",
                *list.text ? list.text : "no address");
    if (!*list.text)
        checkup_remedy(checkup, "Give its interface an IP address.");
}

static void examine_gid(struct checkup *checkup, const struct link_conf *link,
                        const struct device *device, const struct roce_ip *address)
{
    char text[ROCE_IP_TEXT_MAX];
    struct gid gid = { 0 };

    roce_ip_format(address, text);
    if (!device_gid_of(device, address, &gid) || !gid.roce_v2) {
        struct error list = list_gids(device);

        checkup_add(checkup, OUTCOME_BLOCKS, "GID", "%s has no RoCE v2 GID for %s",
                    device->rdma.text, text);
        if (*list.text)
            checkup_remedy(checkup, "Give the testbed one of its addresses: %s.", list.text);
        else
            checkup_remedy(checkup, "It has none at all. Give its interface that address, and see "
                                    "that `devlink dev param show` has enable_roce true.");
        return;
    }
    uint32_t vlan = interface_vlan(gid.interface.text);

    if (vlan == link->vlan) {
        checkup_add(checkup, OUTCOME_OK, "GID", "%s is RoCE v2 at index %u", text, gid.index);
        return;
    }
    checkup_add(checkup, OUTCOME_WARN, "GID", "%s is on VLAN %u, but link.vlan is %u (0: untagged)",
                text, vlan, link->vlan);
    checkup_remedy(checkup, "link.vlan tags the ports' frames: correct it, unless the switch or a "
                            "router joins the two.");
}

static void examine_class(struct checkup *checkup, const struct link_conf *link,
                          const struct device *device)
{
    int64_t forced = device_forced_dscp(device);

    if (forced < 0 || forced == link->dscp)
        return;
    checkup_add(checkup, OUTCOME_WARN, "DSCP",
                "the driver forces DSCP %" PRId64 " on every QP, but link.dscp is %u", forced,
                link->dscp);
    checkup_remedy(checkup,
                   "Set link.dscp = %" PRId64 ". No test of two classes works while "
                   "tc/%u/traffic_class in its sysfs folder is set.",
                   forced, device->port);
}

static void examine_counters(struct checkup *checkup, const struct device *device)
{
    json_t *settings = snapshot_settings(device, 0);
    json_t *pauses = interface_pause_counters(device->members[0].text);

    if (device->kind == DEVICE_NIC && json_object_get(settings, "settings"))
        checkup_add(checkup, OUTCOME_OK, "DCQCN", "its settings are read from %s",
                    member_text(settings, "settings_from"));
    else if (device->kind == DEVICE_NIC)
        checkup_add(checkup, OUTCOME_NOTE, "DCQCN", "reports will show nothing as configured: %s",
                    member_text(settings, "settings_unread"));
    if (*device->pci.text && !pauses_understood(pauses)) {
        checkup_add(checkup, OUTCOME_WARN, "pauses",
                    "%s shows no pause counter that Anytest knows, so limits.pause cannot guard it",
                    device->members[0].text);
        checkup_remedy(checkup, "Watch PFC on its switch port during runs. A virtual function "
                                "never sees it; the physical one does.");
    }
    json_decref(settings);
    json_decref(pauses);
}

void examine_device(struct checkup *checkup, const struct link_conf *link,
                    const struct device *device, const struct roce_ip *address)
{
    if (*device->pci.text)
        examine_iommu(checkup, device);
    if (*device->interface.text) {
        examine_link(checkup, link, device);
        examine_mtu(checkup, link, device);
    }
    if (address) {
        examine_gid(checkup, link, device, address);
        examine_class(checkup, link, device);
    } else if (device->kind == DEVICE_NIC) {
        examine_any_gid(checkup, device);
    }
    if (*device->interface.text)
        examine_counters(checkup, device);
}
