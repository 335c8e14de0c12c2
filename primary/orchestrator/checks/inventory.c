/* What a host tells of itself for a draft testbed. */
#include "primary/orchestrator/checks/host_checks.h"

#include <errno.h>
#include <glib.h>

#include "common/machine/interface.h"
#include "common/util/member.h"
#include "primary/orchestrator/inspect/cores.h"
#include "primary/orchestrator/inspect/snapshot.h"
#include "primary/orchestrator/system/program.h"

#define CPUS_MAX 1024U
#define CORES_OFFERED 4U /* tx and its send thread, rx, the logger */

static int ask_ip(const char *const *argv, json_t *rows, struct error *err)
{
    g_autofree char *output = NULL;
    int rc = program_output(argv, &output, err);

    if (rc)
        return rc;
    json_auto_t *table = *output ? json_loads(output, 0, NULL) : json_array();

    if (json_array_extend(rows, table))
        return error_set(err, -EPROTO, "%s prints no JSON; install iproute2 4.17 or later",
                         argv[0]);
    return 0;
}

/* Fills its three arrays with what `ip -j` prints of every interface and routing table. */
static int read_tables(const json_t *tables, struct error *err)
{
    g_autofree char *found = g_find_program_in_path("ip");
    const char *ip = found ? found : "/sbin/ip"; /* an ordinary user's PATH may lack that folder */
    const struct {
        const char *table, *argv[8];
    } questions[] = {
        { "addresses", { ip, "-j", "address", "show" } },
        { "neighbours", { ip, "-j", "neighbour", "show" } },
        { "routes", { ip, "-j", "-4", "route", "show", "table", "all" } },
        { "routes", { ip, "-j", "-6", "route", "show", "table", "all" } },
    };
    int rc = 0;

    for (size_t i = 0; !rc && i < ARRAY_SIZE(questions); i++)
        rc = ask_ip(questions[i].argv, json_object_get(tables, questions[i].table), err);
    return rc;
}

static void add_gateway(json_t *gateways, const json_t *route, const json_t *hop,
                        const char *interface)
{
    if (member_is(hop, "dev", interface) && *member_text(hop, "gateway"))
        json_array_append_new(gateways, json_pack("{ss ss}", "to", member_text(route, "dst"), "via",
                                                  member_text(hop, "gateway")));
}

static json_t *network_of(const json_t *tables, const char *interface)
{
    json_t *prefixes = json_object(), *neighbours = json_object(), *gateways = json_array();
    json_t *row, *part;
    size_t i, j;

    json_array_foreach (json_object_get(tables, "addresses"), i, row)
        json_array_foreach (json_object_get(row, "addr_info"), j, part)
            if (member_is(row, "ifname", interface))
                json_object_set(prefixes, member_text(part, "local"),
                                json_object_get(part, "prefixlen"));
    json_array_foreach (json_object_get(tables, "neighbours"), i, row)
        if (member_is(row, "dev", interface))
            json_object_set(neighbours, member_text(row, "dst"), json_object_get(row, "lladdr"));
    json_array_foreach (json_object_get(tables, "routes"), i, row) {
        add_gateway(gateways, row, row, interface);
        json_array_foreach (json_object_get(row, "nexthops"), j, part)
            add_gateway(gateways, row, part, interface);
    }
    return json_pack("{so so so}", "prefixes", prefixes, "neighbours", neighbours, "gateways",
                     gateways);
}

/* The last physical cores of its node, where fewest interrupts are; none if that would be all. */
static json_t *offer_cores(const struct device *device)
{
    int64_t node = cores_node_of(device);
    json_t *cores = json_array();
    size_t found = 0;

    for (uint32_t core = CPUS_MAX; core-- > 0 && found <= CORES_OFFERED;)
        if (cores_first_sibling(core) == core && cores_on_node(core, node) &&
            found++ < CORES_OFFERED)
            json_array_insert_new(cores, 0, json_integer(core));
    if (found <= CORES_OFFERED)
        json_array_clear(cores);
    return cores;
}

/* Applications choose their own class, unless the host has a rule or a default for rdma_cm. */
static void add_classes(const struct device *device, json_t *facts)
{
    int64_t cnp_dscp = snapshot_dcqcn(device).cnp_dscp;
    int64_t dscp = device_forced_dscp(device);
    int64_t tos = sysfs_number("kernel/config/rdma_cm/%s/ports/%u/default_roce_tos",
                               device->rdma.text, device->port);

    if (dscp >= 0 || tos > 0)
        json_object_update_new(
            facts, json_pack("{sI ss}", "dscp", (json_int_t)(dscp >= 0 ? dscp : (tos & 0xff) >> 2),
                             "dscp_from", dscp >= 0 ? "traffic_class" : "default_roce_tos"));
    if (cnp_dscp >= 0)
        json_object_set_new(facts, "cnp_dscp", json_integer(cnp_dscp));
}

static json_t *describe(const struct device *device, const struct gid *gid, const json_t *tables)
{
    const char *interface = device->interface.text;
    json_t *facts = network_of(tables, interface), *members = json_array();
    char address[ROCE_IP_TEXT_MAX];

    for (size_t i = 0; i < device->member_count; i++)
        json_array_append_new(members, json_string(device->members[i].text));
    json_object_update_new(
        facts,
        json_pack("{ss si ss ss ss so sb sI sI si ss si so}", "device", device->rdma.text, "port",
                  (int)device->port, "pci", device->pci.text, "driver",
                  sysfs_link("bus/pci/devices/%s/driver", device->pci.text).text, "interface",
                  interface, "members", members, "up", interface_is_up(interface), "speed_bps",
                  (json_int_t)device_speed_bps(device), "mtu", (json_int_t)interface_mtu(interface),
                  "vlan", (int)interface_vlan(interface), "address",
                  roce_ip_format(&gid->address, address), "gid_index", (int)gid->index, "cores",
                  offer_cores(device)));
    add_classes(device, facts);
    return facts;
}

static void add_port(const char *rdma, uint32_t port, const json_t *tables, json_t *devices)
{
    struct device whole, device;

    device_find_rdma(rdma, port, NULL, &whole);
    for (struct gid gid = { 0 }; device_next_gid(&whole, &gid); gid.index++) {
        if (!gid_is_routable(&gid))
            continue;
        device_find_rdma(rdma, port, &gid.address, &device);
        json_array_append_new(devices, describe(&device, &gid, tables));
    }
}

/* Such a function keeps its RDMA device, which is all that DPDK needs, but has no GID. */
static void add_if_roce_is_off(const json_t *interface, const json_t *tables, json_t *devices)
{
    struct gid gid = { .roce_v2 = true };
    struct device device;
    json_t *address;
    size_t i;

    if (!device_find_under(member_text(interface, "ifname"), &device) || !device_is_mlx5(&device) ||
        device_next_gid(&device, &(struct gid){ 0 }))
        return;
    json_array_foreach (json_object_get(interface, "addr_info"), i, address) {
        if (roce_ip_parse(member_text(address, "local"), &gid.address) || !gid_is_routable(&gid))
            continue;
        json_t *facts = describe(&device, &gid, tables);

        json_object_del(facts, "gid_index");
        json_object_set_new(facts, "roce_off", json_true());
        json_array_append_new(devices, facts);
    }
}

int inventory_answer(json_t **answer, struct error *err)
{
    g_auto(GStrv) names = sysfs_list("class/infiniband");
    json_auto_t *tables = json_pack("{s[] s[] s[]}", "addresses", "neighbours", "routes");
    int rc = *names ? read_tables(tables, err) : 0;

    if (rc)
        return rc;
    json_t *devices = json_array(), *interface;
    size_t i;

    for (char **name = names; *name; name++)
        for (uint32_t port = 1; !sysfs_access("class/infiniband/%s/ports/%u", *name, port); port++)
            add_port(*name, port, tables, devices);
    json_array_foreach (json_object_get(tables, "addresses"), i, interface)
        add_if_roce_is_off(interface, tables, devices);
    *answer = json_pack("{sb so}", "ok", 1, "devices", devices);
    return 0;
}
