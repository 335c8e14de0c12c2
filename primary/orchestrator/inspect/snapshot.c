#include "primary/orchestrator/inspect/snapshot.h"

#include <errno.h>
#include <stdio.h>

#include "common/machine/interface.h"
#include "common/machine/pauses.h"
#include "common/roce/pause.h"
#include "common/util/arena.h"
#include "common/util/base.h"
#include "common/util/member.h"

/* Mainline's names that are not the vendor's with "rp_" or "np_" before them. */
static const char *const renamed[][2] = {
    { "rp_clamp_tgt_rate_ati", "clamp_tgt_rate_after_time_inc" },
    { "rp_time_reset", "rpg_time_reset" },
    { "rp_byte_reset", "rpg_byte_reset" },
    { "rp_threshold", "rpg_threshold" },
    { "rp_ai_rate", "rpg_ai_rate" },
    { "rp_hai_rate", "rpg_hai_rate" },
    { "rp_max_rate", "rpg_max_rate" },
    { "rp_min_rate", "rpg_min_rate" },
    { "rp_min_dec_fac", "rpg_min_dec_fac" },
    { "rp_gd", "rpg_gd" },
    { "np_cnp_prio", "cnp_802p_prio" },
};

static const char *vendor_name(const char *mainline)
{
    for (size_t i = 0; i < ARRAY_SIZE(renamed); i++)
        if (!strcmp(mainline, renamed[i][0]))
            return renamed[i][1];
    return !strncmp(mainline, "rp_", 3) || !strncmp(mainline, "np_", 3) ? mainline + 3 : mainline;
}

static void add_mainline(const char *pci, json_t *settings)
{
    json_auto_t *raw = sysfs_numbers("kernel/debug/mlx5/%s/cc_params", pci);
    const char *name;
    json_t *value;

    json_object_foreach (raw, name, value)
        json_object_set(settings, vendor_name(name), value);
}

static void add_priorities(const char *interface, const char *role, json_t *settings)
{
    char key[16], list[2 * PAUSE_PRIORITIES + 1] = "";
    size_t used = 0;

    for (unsigned priority = 0; priority < PAUSE_PRIORITIES; priority++) {
        int64_t on = sysfs_number("class/net/%s/ecn/roce_%s/enable/%u", interface, role, priority);

        if (on < 0)
            return;
        if (on)
            used += (size_t)snprintf(list + used, sizeof(list) - used, ",%u", priority);
    }
    snprintf(key, sizeof(key), "%s_priorities", role);
    json_object_set_new(settings, key, json_string(used ? list + 1 : "none"));
}

static json_t *read_vendor(const char *interface)
{
    json_t *settings = sysfs_numbers("class/net/%s/ecn/roce_np", interface);

    json_object_update_new(settings, sysfs_numbers("class/net/%s/ecn/roce_rp", interface));
    add_priorities(interface, "np", settings);
    add_priorities(interface, "rp", settings);
    return settings;
}

static const char *why_unread(const char *pci)
{
    if (strcmp(sysfs_link("bus/pci/devices/%s/driver", pci).text, "mlx5_core") != 0)
        return "its driver shows no DCQCN settings";
    if (sysfs_access("kernel/debug/mlx5") == -ENOENT)
        return "this driver shows DCQCN settings only in debugfs, which is not mounted";
    if (sysfs_access("kernel/debug/mlx5/%s/cc_params", pci) == -ENOENT)
        return "the firmware does not let this function read its DCQCN settings";
    return "this driver shows DCQCN settings only in debugfs, which needs root and a kernel "
           "that is not locked down";
}

static const char *member_name(const struct device *device, size_t member)
{
    return *device->members[member].text ? device->members[member].text : device->pci.text;
}

/* Empty, with `from` NULL, if the driver shows none. */
static json_t *read_settings(const struct device *device, size_t member, const char **from)
{
    struct sysfs_text pci = device_member_pci(device, member);
    json_t *settings = read_vendor(device->members[member].text);

    *from = "sysfs";
    if (!json_object_size(settings) && *pci.text) {
        add_mainline(pci.text, settings);
        *from = "debugfs";
    }
    if (!json_object_size(settings))
        *from = NULL;
    return settings;
}

static json_t *describe_settings(const struct device *device, size_t member)
{
    const char *from, *name = member_name(device, member);
    json_auto_t *settings = read_settings(device, member, &from);

    if (from)
        return json_pack("{ss sO ss}", "device", name, "settings", settings, "settings_from", from);
    return json_pack("{ss ss}", "device", name, "settings_unread",
                     why_unread(device_member_pci(device, member).text));
}

struct dcqcn_summary snapshot_dcqcn(const struct device *device)
{
    struct dcqcn_summary summary = { .why_unread = why_unread(device_member_pci(device, 0).text) };
    json_auto_t *settings = read_settings(device, 0, &summary.from);
    const json_t *dscp = json_object_get(settings, "cnp_dscp");

    summary.cnp_dscp = dscp ? json_integer_value(dscp) : -1;
    return summary;
}

static json_t *read_interfaces(const struct device *device, bool whole)
{
    json_t *interfaces = json_array();

    for (size_t i = 0; i < device->member_count; i++) {
        const char *name = device->members[i].text;
        json_t *interface = whole && device->kind != DEVICE_PCAP_PORT
                                ? describe_settings(device, i)
                                : json_pack("{ss}", "device", member_name(device, i));

        json_object_set_new(interface, "pause_counters", interface_pause_counters(name));
        json_array_append_new(interfaces, interface);
    }
    return interfaces;
}

static json_t *read_hw_counters(const struct device *device)
{
    json_t *counters = sysfs_numbers("%s", device_counters_folder(device).text);

    json_object_del(counters, "lifespan");
    return counters;
}

static json_t *read_port_counters(const struct device *device)
{
    static const char *const names[] = { "port_rcv_packets", "port_xmit_packets" };
    json_t *counters = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        int64_t count = sysfs_number("class/infiniband/%s/ports/%u/counters/%s", device->rdma.text,
                                     device->port, names[i]);

        if (count >= 0)
            json_object_set_new(counters, names[i], json_integer(count));
    }
    return counters;
}

json_t *snapshot_take(const struct device *device)
{
    return json_pack("{so so so so}", "versions", device_versions(device), "hw_counters",
                     read_hw_counters(device), "port_counters", read_port_counters(device),
                     "interfaces", read_interfaces(device, true));
}

const char *snapshot_versions_text(const struct device *device)
{
    json_auto_t *versions = device_versions(device);
    const char *text = "", *name;
    json_t *value;

    json_object_del(versions, "kernel");
    json_object_foreach (versions, name, value)
        text = textf("%s, %s %s", text, strcmp(name, "driver_version") ? name : "version",
                     json_string_value(value));
    return text;
}

struct lines {
    GStrvBuilder *all;
    const char *subject; /* the first two fields */
};

static void put(struct lines *lines, const char *name, const char *value)
{
    g_autofree char *line = g_strdup_printf("%s|%s|%s", lines->subject, name, value);

    if (*value)
        g_strv_builder_add(lines->all, line);
}

static void put_members(struct lines *lines, json_t *object)
{
    const char *name;
    json_t *value;

    json_object_foreach (object, name, value) {
        g_autofree char *number = g_strdup_printf("%lld", (long long)json_integer_value(value));

        put(lines, name, json_is_string(value) ? json_string_value(value) : number);
    }
}

static void put_files(struct lines *lines, const char *folder, const char *const *names)
{
    for (; *names; names++)
        put(lines, *names, sysfs_line("%s/%s", folder, *names).text);
}

static void put_member(struct lines *lines, const struct device *device, size_t member)
{
    const char *name = device->members[member].text, *from;
    json_auto_t *counters = interface_known_counters(name);
    json_auto_t *settings = read_settings(device, member, &from);
    struct sysfs_text bond = sysfs_link("class/net/%s/master", name);

    lines->subject = textf("net|%s", name);
    put_members(lines, counters);
    put_members(lines, settings);
    put_files(lines, textf("class/net/%s", name),
              (const char *[]){ "carrier_down_count", "carrier_changes", "operstate", "speed",
                                "mtu", NULL });
    for (const char **row = (const char *[]){ "rx_crc_errors", "rx_bytes", "tx_bytes", NULL }; *row;
         row++)
        if (!json_object_get(counters, *row))
            put(lines, *row, sysfs_line("class/net/%s/statistics/%s", name, *row).text);
    if (device->member_count == 1 || !*bond.text)
        return;
    put(lines, "master", bond.text);
    put(lines, "bonded_rdma", device->rdma.text);
    lines->subject = textf("net|%s", bond.text);
    put(lines, "bonding/mode", sysfs_line("class/net/%s/bonding/mode", bond.text).text);
}

GStrv snapshot_lines(const struct device *device)
{
    const char *rdma = *device->rdma.text ? device->rdma.text : device->pci.text;
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();
    struct lines lines = { all, textf("rdma|%s/%u", rdma, device->port) };
    json_auto_t *versions = device_versions(device), *counters = read_hw_counters(device);
    char address[ROCE_IP_TEXT_MAX];
    struct gid gid = { 0 };

    json_object_update_new(
        counters, sysfs_numbers("class/infiniband/%s/ports/%u/counters", rdma, device->port));
    put_members(&lines, versions);
    put_members(&lines, counters);
    put(&lines, "bus_info", device->pci.text);
    put(&lines, "speed", textf("%.0f", (double)device_speed_bps(device) / 1e6));
    put(&lines, "traffic_class",
        sysfs_line("class/infiniband/%s/tc/%u/traffic_class", rdma, device->port).text);
    put_files(&lines, textf("bus/pci/devices/%s", device->pci.text),
              (const char *[]){ "current_link_width", "current_link_speed", "max_link_width",
                                "max_link_speed", NULL });
    while (device_next_gid(device, &gid) && !gid_is_routable(&gid))
        gid.index++;
    if (gid_is_routable(&gid))
        put(&lines, "roce_address", roce_ip_format(&gid.address, address));
    if (device->member_count == 1)
        put(&lines, "netdev", device->members[0].text);
    for (size_t i = 0; i < device->member_count && *device->members[i].text; i++)
        put_member(&lines, device, i);
    return g_strv_builder_end(all);
}

json_t *snapshot_take_pauses(const struct device *device)
{
    return json_pack("{so}", "interfaces", read_interfaces(device, false));
}

void snapshot_set_pauses(json_t *snapshot, const json_t *reading)
{
    json_t *interface;
    size_t i;

    json_array_foreach (json_object_get(reading, "interfaces"), i, interface)
        json_object_update(json_array_get(json_object_get(snapshot, "interfaces"), i), interface);
}

struct snapshot_pair snapshot_pair_of(const json_t *entry)
{
    struct snapshot_pair pair = { .device.kind = member_is(entry, "kind", "nic") ? DEVICE_NIC
                                                                                 : DEVICE_EMULATED,
                                  .before = json_object_get(entry, "before"),
                                  .after = json_object_get(entry, "after") };

    g_strlcpy(pair.device.name, member_text(entry, "name"), sizeof(pair.device.name));
    return pair;
}

json_t *snapshot_pauses(const json_t *before, const json_t *after, uint64_t link_bps)
{
    json_t *rows = json_array(), *now;
    size_t i;

    json_array_foreach (json_object_get(after, "interfaces"), i, now) {
        const json_t *then = json_array_get(json_object_get(before, "interfaces"), i);

        pauses_between(member_text(now, "device"), json_object_get(then, "pause_counters"),
                       json_object_get(now, "pause_counters"), link_bps, rows);
    }
    return rows;
}

struct error snapshot_describe_pause(const struct device *device, const json_t *row,
                                     uint64_t *paused_ns)
{
    struct error what;

    *paused_ns = member_count(row, "ns");
    error_format(&what, "%s %s (%.64s) %s", device->kind == DEVICE_NIC ? "NIC" : "port",
                 device->name, member_text(row, "device"),
                 member_is(row, "direction", "rx") ? "was paused" : "paused its switch");
    if (json_object_get(row, "priority"))
        error_format(&what, "%s on priority %u", what.text,
                     (unsigned)member_count(row, "priority"));
    error_format(&what, "%s for%s", what.text, member_flag(row, "at_most") ? " up to" : "");
    return what;
}

static bool has_flow(const struct plan *plan, const struct testbed *testbed, size_t host,
                     const char *nic)
{
    for (uint32_t i = 0; i < 2 * plan->flow_count; i++) {
        const struct plan_end *end = &plan->flows[i / 2].end[i % 2];

        if (!end->emulated && end->host == host && end->device < testbed->hosts[host].nic_count &&
            !strcmp(testbed->hosts[host].nics[end->device].name, nic))
            return true;
    }
    return false;
}

void snapshots_prune(json_t *snapshots, const struct plan *plan, const struct testbed *testbed,
                     size_t host)
{
    for (size_t i = json_array_size(snapshots); i-- > 0;) {
        const json_t *snapshot = json_array_get(snapshots, i);

        if (member_is(snapshot, "kind", "nic") &&
            !json_array_size(json_object_get(snapshot, "paused")) &&
            !has_flow(plan, testbed, host, member_text(snapshot, "name")))
            json_array_remove(snapshots, i);
    }
}
