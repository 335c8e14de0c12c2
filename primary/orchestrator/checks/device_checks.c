/* Whether a port or NIC is set up as the testbed says. Any rate or MTU meets a `link` of 0. */
#include <inttypes.h>

#include "common/config/units.h"
#include "common/machine/interface.h"
#include "common/machine/pauses.h"
#include "common/util/text.h"
#include "primary/orchestrator/checks/host_checks.h"
#include "primary/orchestrator/inspect/snapshot.h"

static void check_iommu(struct check_list *checks, const struct device *device)
{
    const char *pci = device->pci.text;
    struct sysfs_text type = sysfs_line("bus/pci/devices/%s/iommu_group/type", pci);
    bool grouped = !sysfs_access("bus/pci/devices/%s/iommu_group", pci);

    if (!grouped && !strcmp(sysfs_link("bus/pci/devices/%s/driver", pci).text, "vfio-pci")) {
        check_add(checks, CHECK_BLOCKS, "IOMMU", "it is off, and vfio-pci needs it");
        check_remedy(checks, "Enable it in the BIOS, and boot with `intel_iommu=on iommu=pt`.");
    } else if (!strncmp(type.text, "DMA", 3)) {
        check_add(checks, CHECK_WARN, "IOMMU",
                  "it translates this device's DMA, which can lower its packet rate");
        check_remedy(checks, "If a run falls short of its rate, boot with `iommu=pt` (on Arm, "
                             "`iommu.passthrough=1`); devices are then not isolated.");
    } else {
        check_add(checks, CHECK_OK, "IOMMU", "%s",
                  !grouped                         ? "off, and not needed"
                  : !strcmp(type.text, "identity") ? "in pass-through"
                                                   : "on");
    }
}

static bool warn_of_members(struct check_list *checks, const struct device *device)
{
    for (size_t i = 0; device->member_count > 1 && i < device->member_count; i++) {
        if (interface_is_up(device->members[i].text))
            continue;
        check_add(checks, CHECK_WARN, "link", "%s, a member of %s, is down",
                  device->members[i].text, device->interface.text);
        check_remedy(checks, "Check its cable and switch port, or see that no port's `member` "
                             "names it.");
        return true;
    }
    return false;
}

static void check_link(struct check_list *checks, const struct link_conf *link,
                       const struct device *device)
{
    const char *name = device->interface.text;
    uint64_t speed_bps = *device->pci.text ? device_speed_bps(device) : 0;
    const char *speed = UNITS_TEXT(UNITS_RATE, speed_bps);

    if (!interface_is_up(name)) {
        check_add(checks, CHECK_BLOCKS, "link", "%s is down", name);
        check_remedy(checks, "`ip link set %s up`, then check the cable and the switch port.",
                     name);
    } else if (speed_bps && speed_bps < link->rate_bps) {
        check_add(checks, CHECK_FAIL, "link", "%s runs at %s%s, but link.rate is %s", name, speed,
                  device->member_count > 1 ? " a member" : "",
                  UNITS_TEXT(UNITS_RATE, link->rate_bps));
        check_remedy(checks, "Set link.rate = \"%s\", or find why the link is that slow.", speed);
    } else if (!warn_of_members(checks, device)) {
        check_add(checks, CHECK_OK, "link", "%s is up%s%s%s", name, speed_bps ? " at " : "",
                  speed_bps ? speed : "", speed_bps && device->member_count > 1 ? " a member" : "");
    }
}

static void check_mtu(struct check_list *checks, const struct link_conf *link,
                      const struct device *device)
{
    const char *name = device->interface.text;
    int64_t mtu = interface_mtu(name);
    uint32_t headers = device_header_bytes(device, link->ip_version);
    uint32_t carried = device_roce_mtu(mtu, headers);

    if (carried >= link->mtu_bytes) {
        check_add(checks, CHECK_OK, "MTU", "%" PRId64 " on %s carries a RoCE MTU of %u", mtu, name,
                  carried);
        return;
    }
    check_add(checks, CHECK_FAIL, "MTU",
              "%" PRId64 " on %s carries a RoCE MTU of %u, but link.mtu is %u", mtu, name, carried,
              link->mtu_bytes);
    check_remedy(checks,
                 "Lower link.mtu. Or, if the switches carry it, `ip link set %s mtu %u`, which "
                 "interrupts its traffic.",
                 name, link->mtu_bytes + headers);
}

/* Without those that only reach the link. */
static const char *list_gids(const struct device *device)
{
    const char *list = "";
    char text[ROCE_IP_TEXT_MAX];

    for (struct gid gid = { 0 }; device_next_gid(device, &gid); gid.index++)
        if (gid_is_routable(&gid))
            list = text_join(list, ", ",
                             textf("%s (index %u, %s)", roce_ip_format(&gid.address, text),
                                   gid.index, gid.interface.text));
    return list;
}

static void check_any_gid(struct check_list *checks, const struct device *device)
{
    const char *list = list_gids(device);

    check_add(checks, *list ? CHECK_OK : CHECK_WARN, "GID", "RoCE v2 has %s",
              *list ? list : "no address");
    if (!*list)
        check_remedy(checks, "Give its interface an IP address.");
}

static void check_gid(struct check_list *checks, const struct link_conf *link,
                      const struct device *device, const struct roce_ip *address)
{
    char text[ROCE_IP_TEXT_MAX];
    struct gid gid = { 0 };

    roce_ip_format(address, text);
    if (!device_gid_of(device, address, &gid) || !gid.roce_v2) {
        const char *list = list_gids(device);

        check_add(checks, CHECK_BLOCKS, "GID", "%s has no RoCE v2 GID for %s", device->rdma.text,
                  text);
        if (*list)
            check_remedy(checks, "Give the testbed one of its addresses: %s.", list);
        else
            check_remedy(checks, "It has none at all. Give its interface that address, and see "
                                 "that `devlink dev param show` has enable_roce true.");
        return;
    }
    uint32_t vlan = interface_vlan(gid.interface.text);

    if (vlan == link->vlan) {
        check_add(checks, CHECK_OK, "GID", "%s is RoCE v2 at index %u", text, gid.index);
        return;
    }
    check_add(checks, CHECK_WARN, "GID", "%s is on VLAN %u, but link.vlan is %u (0: untagged)",
              text, vlan, link->vlan);
    check_remedy(checks, "link.vlan tags the ports' frames: correct it, unless the switch or a "
                         "router joins the two.");
}

static void check_class(struct check_list *checks, const struct link_conf *link,
                        const struct device *device)
{
    int64_t forced = device_forced_dscp(device);

    if (forced < 0 || forced == link->dscp)
        return;
    check_add(checks, CHECK_WARN, "DSCP",
              "the driver forces DSCP %" PRId64 " on every QP, but link.dscp is %u", forced,
              link->dscp);
    check_remedy(checks,
                 "Set link.dscp = %" PRId64 ". No test of two classes works while "
                 "tc/%u/traffic_class in its sysfs folder is set.",
                 forced, device->port);
}

static void check_counters(struct check_list *checks, const struct device *device)
{
    struct dcqcn_summary dcqcn = snapshot_dcqcn(device);
    json_auto_t *pauses = interface_pause_counters(device->members[0].text);

    if (device->kind == DEVICE_NIC && dcqcn.from)
        check_add(checks, CHECK_OK, "DCQCN", "its settings are read from %s", dcqcn.from);
    else if (device->kind == DEVICE_NIC)
        check_add(checks, CHECK_NOTE, "DCQCN", "reports will show nothing as configured: %s",
                  dcqcn.why_unread);
    if (*device->pci.text && !pauses_understood(pauses)) {
        check_add(checks, CHECK_WARN, "pauses",
                  "%s shows no pause counter that Anytest knows, so limits.pause cannot guard it",
                  device->members[0].text);
        check_remedy(checks, "Watch PFC on its switch port during runs. A virtual function "
                             "never sees it; the physical one does.");
    }
}

void check_device(struct check_list *checks, const struct link_conf *link,
                  const struct device *device, const struct roce_ip *address)
{
    if (*device->pci.text)
        check_iommu(checks, device);
    if (*device->interface.text) {
        check_link(checks, link, device);
        check_mtu(checks, link, device);
    }
    if (address) {
        check_gid(checks, link, device, address);
        check_class(checks, link, device);
    } else if (device->kind == DEVICE_NIC) {
        check_any_gid(checks, device);
    }
    if (*device->interface.text)
        check_counters(checks, device);
}
