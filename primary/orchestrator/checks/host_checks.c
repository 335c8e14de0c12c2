#include "primary/orchestrator/checks/host_checks.h"

#include <glib.h>

#include "common/config/pci.h"
#include "common/util/paths.h"
#include "primary/orchestrator/inspect/snapshot.h"

static void check_port_addresses(struct check_list *checks, const struct checked_host *self,
                                 size_t index)
{
    const struct port_conf *port = &self->host->ports[index];
    const struct roce_ip *first = port_address(port, &self->testbed->link);
    struct roce_ip last = roce_ip_add(first, port->addresses - 1);
    char text[ROCE_IP_TEXT_MAX];

    for (struct gid gid = { 0 }; device_next_gid(&self->devices[index], &gid); gid.index++) {
        if (memcmp(&gid.address, first, sizeof(last)) < 0 ||
            memcmp(&gid.address, &last, sizeof(last)) > 0)
            continue;
        check_add(checks, CHECK_BLOCKS, "address",
                  "%s is this host's own, so the port could take RoCE that is meant for the host",
                  roce_ip_format(&gid.address, text));
        check_remedy(checks, "Give the port addresses that nobody has.");
        return;
    }
}

/* A function in switchdev mode has representors, with port names such as "pf0vf1". */
static void check_eswitch(struct check_list *checks, const struct port_conf *port)
{
    struct pci_device pci;

    if (!pci_parse(port->device, &pci))
        return;
    g_auto(GStrv) names = sysfs_list("bus/pci/devices/%s/net", pci.address);
    const char *enabled = pci_argument(&pci, "dv_esw_en");
    size_t representors = 0;

    for (char **name = names; *name; name++)
        representors += !!strstr(sysfs_line("class/net/%s/phys_port_name", *name).text, "pf");
    if (representors && enabled && !strtol(enabled, NULL, 0)) {
        check_add(checks, CHECK_WARN, "e-switch",
                  "in switchdev mode, dv_esw_en=0 leaves its frames with no rule to the wire");
        check_remedy(checks, "Take that out of `device`. Anytest spares the e-switch's other "
                             "traffic without it.");
    } else if (representors) {
        check_add(checks, CHECK_NOTE, "e-switch",
                  "it is in switchdev mode; a run adds e-switch rules for its own queues alone");
    }
}

static void add_snapshot(json_t *snapshots, const struct device *device)
{
    g_auto(GStrv) lines = snapshot_lines(device);
    json_t *array = json_array();

    for (char **line = lines; *line; line++)
        json_array_append_new(array, json_string(*line));
    json_object_set_new(snapshots, device->name, array);
}

/* A port may be the same function as a NIC, which then stands for both. */
static bool has_own_counters(const struct checked_host *self, size_t index)
{
    const struct device *device = &self->devices[index];

    for (const struct device *later = device + 1; later < self->devices + self->count; later++)
        if (*device->rdma.text && text_is(later->rdma.text, device->rdma.text) &&
            later->port == device->port)
            return false;
    return device->kind != DEVICE_PCAP_PORT;
}

static json_t *check_testbed_devices(struct check_list *checks, const struct checked_host *self)
{
    const struct link_conf *link = &self->testbed->link;
    size_t ports = self->host->port_count;
    json_t *versions = json_object();

    for (size_t i = 0; i < self->count; i++) {
        const struct device *device = &self->devices[i];

        checks->subject = device->name;
        if (device->kind == DEVICE_EMULATED || !check_driver(checks, device))
            continue;
        check_device(checks, link, device,
                     i < ports ? NULL : nic_address(&self->host->nics[i - ports], link));
        if (i < ports) {
            check_port_addresses(checks, self, i);
            check_eswitch(checks, &self->host->ports[i]);
        }
        json_object_set_new(versions, device->name, device_versions(device));
        if (has_own_counters(self, i))
            add_snapshot(self->snapshots, device);
    }
    checks->subject = NULL;
    return versions;
}

static void check_lab(struct check_list *checks)
{
    g_autofree char *qemu = g_find_program_in_path("qemu-system-x86_64");
    char path[PATH_MAX];

    if (qemu) {
        check_add(checks, CHECK_OK, "lab", "QEMU is there for --testbed lab");
        return;
    }
    check_add(checks, CHECK_NOTE, "lab", "--testbed lab needs QEMU, which is not installed");
    check_remedy(checks, "`%s lab`", paths_setup(path));
}

static void check_discovered(struct check_list *checks, const struct link_conf *link,
                             json_t *snapshots)
{
    g_auto(GStrv) names = sysfs_list("class/infiniband");
    struct link_conf unknown = { .ip_version = link->ip_version };
    struct device device;

    check_lab(checks);
    check_add(checks, CHECK_NOTE, "RDMA", "%s",
              *names ? "`anytest doctor --write-testbed` drafts a testbed for the devices below"
                     : "this machine has no RDMA device. The model, the lab and `anytest analyze` "
                       "need none, nor does driving other hosts by ssh or srun");
    checks->optional = true;
    for (char **name = names; *name; name++) {
        device_find_rdma(*name, 1, NULL, &device);
        checks->subject = device.name;
        if (!check_driver(checks, &device))
            continue;
        check_device(checks, &unknown, &device, NULL);
        add_snapshot(snapshots, &device);
    }
}

json_t *checks_answer(const struct testbed *testbed, const struct host_conf *host, bool discover)
{
    g_autofree struct device *devices = g_new0(struct device, device_count(host));
    struct checked_host self = { testbed, host, devices, device_count(host), json_object() };
    struct check_list checks = { 0 };

    for (size_t i = 0; i < self.count; i++)
        device_find(testbed, host, i, &devices[i]);
    check_machine(&checks, &self);
    json_t *versions = check_testbed_devices(&checks, &self);

    if (discover)
        check_discovered(&checks, &testbed->link, self.snapshots);
    return json_pack("{sb so so so}", "ok", 1, "checks", check_list_json(&checks), "versions",
                     versions, "snapshots", self.snapshots);
}
