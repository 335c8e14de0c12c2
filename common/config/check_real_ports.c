/* The rules of PCI ports, and of filler frames on a real fabric. */
#include "common/config/check.h"
#include "common/config/pci.h"

static int pci_port_is_sound(const struct draft *entry, const struct testbed *testbed,
                             const struct host_conf *host, size_t index, struct error *err)
{
    struct pci_device ours, other;

    if (!pci_parse(host->ports[index].device, &ours))
        return 0;
    if (testbed->kind != TESTBED_HARDWARE && host->launcher != LAUNCHER_LAB_GUEST)
        return draft_error(entry, "device", err,
                           "a PCI port needs a testbed of kind hardware, which states its limits");
    for (size_t i = 0; i < index; i++)
        if (pci_parse(host->ports[i].device, &other) && !strcmp(other.address, ours.address))
            return draft_error(entry, "device", err,
                               "%s is port %s already; give that one both sets of roles",
                               ours.address, host->ports[i].name);
    return 0;
}

static int mac_is_sound(const struct draft *entry, const struct testbed *testbed,
                        const struct port_conf *port, struct error *err)
{
    if (port->mac.bytes[0] & 1)
        return draft_error(entry, "mac", err, "that is a group's MAC; begin it with 02");
    for (const struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count; h++)
        for (const struct port_conf *other = h->ports; other < h->ports + h->port_count; other++)
            if (other != port && roce_mac_is_set(&port->mac) &&
                !memcmp(&other->mac, &port->mac, sizeof(port->mac)))
                return draft_error(entry, "mac", err,
                                   "port %s of host %s has that MAC too; give each its own",
                                   other->name, h->name);
    return 0;
}

static int fillers_are_sound(const struct draft *draft, const struct testbed *testbed,
                             struct error *err)
{
    const struct tester_conf *tester = &testbed->tester;

    if (testbed->kind == TESTBED_HARDWARE && tester->pacer == PACER_FILLER &&
        tester->filler == FILLER_NONE)
        return draft_error(draft, "tester.pacer", err,
                           "filler frames go out at line rate; set tester.filler to a kind that "
                           "the fabric drops: link_local, vlan, self or peer");
    if (tester->filler == FILLER_VLAN &&
        (!tester->filler_vlan || tester->filler_vlan == testbed->link.vlan))
        return draft_error(draft, "tester.filler", err,
                           "fillers of kind vlan need a tester.filler_vlan that the switch port "
                           "drops, and so not link.vlan");
    return 0;
}

int check_real_ports(const struct draft *draft, const struct testbed *testbed, struct error *err)
{
    int rc = fillers_are_sound(draft, testbed, err);

    for (size_t h = 0; !rc && h < testbed->host_count; h++) {
        for (size_t i = 0; !rc && i < testbed->hosts[h].port_count; i++) {
            const struct draft *entry = draft_entry(draft_entry(draft, "hosts", h), "ports", i);

            rc = pci_port_is_sound(entry, testbed, &testbed->hosts[h], i, err);
            if (!rc)
                rc = mac_is_sound(entry, testbed, &testbed->hosts[h].ports[i], err);
        }
    }
    return rc;
}
