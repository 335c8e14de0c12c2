#include "primary/orchestrator/doctor/examine.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/config/config.h"
#include "common/config/pci.h"
#include "common/util/member.h"
#include "common/util/paths.h"
#include "primary/orchestrator/system/files.h"

static const struct roce_ip *nic_address(const struct patient *patient, size_t index)
{
    const struct host_conf *host = patient->host;

    if (index < host->port_count)
        return NULL;
    const struct nic_conf *nic = &host->nics[index - host->port_count];

    return patient->testbed->link.ip_version == 6 ? &nic->address6 : &nic->address;
}

static void examine_port_addresses(struct checkup *checkup, const struct patient *patient,
                                   size_t index)
{
    const struct port_conf *port = &patient->host->ports[index];
    const struct roce_ip *first =
        patient->testbed->link.ip_version == 6 ? &port->address6 : &port->address;
    struct roce_ip last = roce_ip_add(first, port->addresses - 1);
    char text[ROCE_IP_TEXT_MAX];

    for (struct gid gid = { 0 }; device_next_gid(&patient->devices[index], &gid); gid.index++) {
        if (memcmp(&gid.address, first, sizeof(last)) < 0 ||
            memcmp(&gid.address, &last, sizeof(last)) > 0)
            continue;
        checkup_add(checkup, OUTCOME_BLOCKS, "address",
                    "%s is this host's own, so the port could take RoCE that is meant for the host",
                    roce_ip_format(&gid.address, text));
        checkup_remedy(checkup, "Give the port addresses that nobody has.");
        return;
    }
}

/* A function in switchdev mode has representors, with port names such as "pf0vf1". */
static void examine_eswitch(struct checkup *checkup, const struct port_conf *port)
{
    struct pci_device pci;

    if (!pci_parse(port->device, &pci))
        return;
    json_t *names = sysfs_names("bus/pci/devices/%s/net", pci.address), *name;
    const char *enabled = pci_argument(&pci, "dv_esw_en");
    size_t representors = 0, i;

    json_array_foreach (names, i, name)
        representors +=
            !!strstr(sysfs_line("class/net/%s/phys_port_name", json_string_value(name)).text, "pf");
    json_decref(names);
    if (representors && enabled && !strtol(enabled, NULL, 0)) {
        checkup_add(checkup, OUTCOME_WARN, "e-switch",
                    "in switchdev mode, dv_esw_en=0 leaves its frames with no rule to the wire");
        checkup_remedy(checkup, "Take that out of `device`. Anytest spares the e-switch's other "
                                "traffic without it.");
    } else if (representors) {
        checkup_add(checkup, OUTCOME_NOTE, "e-switch",
                    "it is in switchdev mode; a run adds e-switch rules for its own queues alone");
    }
}

static json_t *examine_devices(struct checkup *checkup, const struct patient *patient)
{
    json_t *versions = json_object();

    for (size_t i = 0; i < patient->count; i++) {
        const struct device *device = &patient->devices[i];

        checkup->subject = device->name;
        if (device->kind == DEVICE_EMULATED || !examine_driver(checkup, device))
            continue;
        examine_device(checkup, &patient->testbed->link, device, nic_address(patient, i));
        if (i < patient->host->port_count) {
            examine_port_addresses(checkup, patient, i);
            examine_eswitch(checkup, &patient->host->ports[i]);
        }
        json_object_set_new(versions, device->name, device_versions(device));
    }
    checkup->subject = "";
    return versions;
}

static void examine_lab(struct checkup *checkup)
{
    char path[PATH_MAX];

    if (path_search("qemu-system-x86_64", path)) {
        checkup_add(checkup, OUTCOME_OK, "lab", "QEMU is there for --testbed lab");
        return;
    }
    checkup_add(checkup, OUTCOME_NOTE, "lab", "--testbed lab needs QEMU, which is not installed");
    checkup_remedy(checkup, "`%s lab`", paths_setup(path));
}

static void examine_discovered(struct checkup *checkup, const struct link_conf *link)
{
    json_t *names = sysfs_names("class/infiniband"), *name;
    struct link_conf unknown = { .ip_version = link->ip_version };
    struct device device;
    size_t i;

    examine_lab(checkup);
    checkup_add(checkup, OUTCOME_NOTE, "RDMA", "%s",
                json_array_size(names)
                    ? "`anytest doctor --write-testbed` drafts a testbed for the devices below"
                    : "this machine has no RDMA device. The model, the lab and `anytest analyze` "
                      "need none, nor does driving other hosts by ssh or srun");
    checkup->optional = true;
    json_array_foreach (names, i, name) {
        device_find_rdma(json_string_value(name), 1, NULL, &device);
        checkup->subject = device.name;
        if (examine_driver(checkup, &device))
            examine_device(checkup, &unknown, &device, NULL);
    }
    checkup->subject = "";
    json_decref(names);
}

static int examine_patient(struct patient *patient, bool discover, json_t **answer,
                           struct error *err)
{
    patient->count = device_count(patient->host);
    patient->devices = calloc(patient->count, sizeof(*patient->devices));
    if (!patient->devices)
        return error_set(err, -ENOMEM, "out of memory");
    for (size_t i = 0; i < patient->count; i++)
        device_find(patient->testbed, patient->host, i, &patient->devices[i]);

    struct checkup checkup = { .rows = json_array(), .subject = "" };

    examine_machine(&checkup, patient);
    json_t *versions = examine_devices(&checkup, patient);

    if (discover)
        examine_discovered(&checkup, &patient->testbed->link);
    free(patient->devices);
    *answer = json_pack("{sb so so}", "ok", 1, "checks", checkup.rows, "versions", versions);
    return 0;
}

int examine_host(const json_t *request, json_t **answer, struct error *err)
{
    struct config_request source = { .testbed.text = member_text(request, "testbed") };
    struct config config;
    struct patient patient = { .testbed = &config.testbed };
    int rc = config_load(&source, &config, err);

    if (rc)
        return rc;
    for (size_t i = 0; i < config.testbed.host_count; i++)
        if (member_is(request, "host", config.testbed.hosts[i].name))
            patient.host = &config.testbed.hosts[i];
    rc = patient.host ? examine_patient(&patient, member_flag(request, "discover"), answer, err)
                      : error_set(err, -EINVAL, "the testbed has no host \"%s\"",
                                  member_text(request, "host"));
    config_free(&config);
    return rc;
}
