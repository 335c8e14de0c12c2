#include "common/config/check.h"
#include "common/config/pci.h"
#include "common/config/port_kind.h"

/* A port or a NIC, as far as they are alike. */
struct testbed_end {
    const struct settings *entry;
    const struct host_conf *host;
    const char *name;
    bool simulated;
    struct roce_ip first, last; /* its addresses, of the version in use */
    bool finds_address;
    size_t order;
};

static const char *address_key(const struct testbed *testbed)
{
    return testbed->link.ip_version == 6 ? "address6" : "address";
}

/* Checks it against itself and against its host's `ends` before it, and then adds it to them. */
static void check_end(const struct testbed *testbed, struct testbed_end end, GArray *ends)
{
    const char *key = address_key(testbed);

    if (end.simulated != (testbed->kind == TESTBED_MODEL))
        refuse_key(end.entry, "device",
                   end.simulated
                       ? "device model needs a testbed of kind model; name a real device"
                       : "a testbed of kind model has no real device; write device = \"model\";");
    if (!roce_ip_is_set(&end.first) && !end.finds_address)
        refuse_key(end.entry, key, "%s has no %s, which link.ip = %u needs; add one", end.name, key,
                   testbed->link.ip_version);
    if (roce_ip_is_v4(&end.last) != roce_ip_is_v4(&end.first) ||
        memcmp(&end.last, &end.first, sizeof(end.last)) < 0)
        refuse_key(end.entry, key, "the addresses of %s run past the last one; start lower",
                   end.name);
    for (size_t i = ends->len; i-- && g_array_index(ends, struct testbed_end, i).host == end.host;)
        if (strcmp(g_array_index(ends, struct testbed_end, i).name, end.name) == 0)
            refuse_key(end.entry, "name", "two ports or NICs of this host are named %s; rename one",
                       end.name);
    end.order = ends->len;
    g_array_append_val(ends, end);
}

static int by_address(const void *a, const void *b)
{
    return memcmp(&((const struct testbed_end *)a)->first, &((const struct testbed_end *)b)->first,
                  sizeof(struct roce_ip));
}

/* If any two overlap, then two that are neighbours by address do. */
static void check_overlaps(const struct testbed *testbed, GArray *ends)
{
    g_array_sort(ends, by_address);
    for (size_t i = 1; i < ends->len; i++) {
        const struct testbed_end *high = &g_array_index(ends, struct testbed_end, i),
                                 *low = high - 1;
        const struct testbed_end *later = high->order > low->order ? high : low;
        const struct testbed_end *other = later == high ? low : high;

        if (roce_ip_is_set(&low->first) && memcmp(&high->first, &low->last, sizeof(low->last)) <= 0)
            refuse_key(later->entry, address_key(testbed),
                       "%s shares an address with %s of host %s; move one, or lower addresses",
                       later->name, other->name, other->host->name);
    }
}

static void check_pci_port(const struct settings *entry, const struct testbed *testbed,
                           const struct host_conf *host, const struct port_conf *port)
{
    struct pci_device ours, theirs;

    if (!pci_parse(port->device, &ours))
        return;
    if (testbed->kind != TESTBED_HARDWARE && host->launcher != LAUNCHER_LAB_GUEST)
        refuse_key(entry, "device",
                   "a PCI port needs a testbed of kind hardware, which states its limits");
    for (const struct port_conf *other = host->ports; other < port; other++)
        if (pci_parse(other->device, &theirs) && !strcmp(theirs.address, ours.address))
            refuse_key(entry, "device", "%s is port %s already; give that one both sets of roles",
                       ours.address, other->name);
}

static void check_mac(const struct settings *entry, const struct testbed *testbed,
                      const struct port_conf *port)
{
    if (!roce_mac_is_set(&port->mac))
        return;
    if (port->mac.bytes[0] & 1)
        refuse_key(entry, "mac", "that is a group's MAC; begin it with 02");
    for (const struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count; h++)
        for (size_t i = 0; i < h->port_count; i++)
            if (&h->ports[i] != port && !memcmp(&h->ports[i].mac, &port->mac, sizeof(port->mac)))
                refuse_key(entry, "mac", "port %s of host %s has that MAC too; give each its own",
                           h->ports[i].name, h->name);
}

static void check_ports_and_nics(const struct settings *host_entry, const struct testbed *testbed,
                                 const struct host_conf *host, bool fleet, GArray *ends)
{
    for (size_t i = 0; i < host->port_count; i++) {
        const struct settings *entry = entry_at(host_entry, "ports", i);
        const struct port_conf *port = &host->ports[i];
        const struct roce_ip *ip = port_address(port, &testbed->link);
        const char *why = port_device_refusal(port->device);

        if (why)
            refuse_key(entry, "device", "device is \"%.80s\"; %s", port->device, why);
        bool simulated = !why && port_kind_of(port->device)->simulated;

        check_end(testbed,
                  (struct testbed_end){ entry, host, port->name, simulated, *ip,
                                        roce_ip_add(ip, port->addresses - 1),
                                        .finds_address = false },
                  ends);
        check_pci_port(entry, testbed, host, port);
        check_mac(entry, testbed, port);
    }
    for (size_t i = 0; i < host->nic_count; i++) {
        const struct nic_conf *nic = &host->nics[i];
        struct roce_ip ip = *nic_address(nic, &testbed->link);

        check_end(testbed,
                  (struct testbed_end){ entry_at(host_entry, "nics", i), host, nic->name,
                                        !strcmp(nic->device, "model"), ip, ip,
                                        .finds_address = fleet },
                  ends);
    }
}

static void check_host(const struct settings *entry, const struct testbed *testbed,
                       struct host_conf *host, bool fleet, GHashTable *names)
{
    if (!g_hash_table_add(names, host->name))
        refuse_key(entry, "name", "two hosts are named %s; rename one", host->name);
    if (!host->port_count && !host->nic_count && !fleet)
        refuse_key(entry, "name", "host %s has nothing to run; add ports or nics", host->name);
    if ((host->launcher == LAUNCHER_LAB || host->launcher == LAUNCHER_LAB_GUEST) &&
        testbed->kind != TESTBED_LAB)
        refuse_key(entry, "launcher", "this launcher needs a testbed of kind lab; use local");
    for (size_t i = 0; i < host->core_count; i++)
        for (size_t j = 0; j < i; j++)
            if (host->cores[i] == host->cores[j])
                refuse_key(entry, "cores", "cores lists %u twice; list each once", host->cores[i]);
}

static void check_fillers(const struct settings *settings, const struct testbed *testbed)
{
    const struct tester_conf *tester = &testbed->tester;

    if (testbed->kind == TESTBED_HARDWARE && tester->pacer == PACER_FILLER &&
        tester->filler == FILLER_NONE)
        refuse_key(settings, "tester.pacer",
                   "filler frames go out at line rate; set tester.filler to a kind that the fabric "
                   "drops: link_local, vlan, self or peer");
    if (tester->filler == FILLER_VLAN &&
        (!tester->filler_vlan || tester->filler_vlan == testbed->link.vlan))
        refuse_key(settings, "tester.filler",
                   "fillers of kind vlan need a tester.filler_vlan that the switch port drops, and "
                   "so not link.vlan");
}

void check_testbed(const struct settings *settings, bool fleet, struct config *config)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    static const char *const limits[] = { "limits.rate", "limits.duration", "limits.pause" };
    g_autoptr(GArray) ends = g_array_new(FALSE, FALSE, sizeof(struct testbed_end));
    struct testbed *testbed = &config->testbed;

    testbed->link.rate_stated = is_stated(settings, "link.rate");
    if (!is_stated(settings, "limits.fill_buffer"))
        testbed->limits.fill_buffer = testbed->kind != TESTBED_HARDWARE;
    if (testbed->link.ip_version == 5)
        refuse_key(settings, "link.ip", "link.ip is 5; it must be 4 or 6");
    for (size_t i = 0; testbed->kind == TESTBED_HARDWARE && i < ARRAY_SIZE(limits); i++)
        if (!is_stated(settings, limits[i]))
            refuse_key(
                settings, "kind",
                "a hardware testbed must state %s; add limits = { rate = \"10Gbps\"; "
                "duration = \"1s\"; pause = \"1ms\"; }; with figures that your fabric can bear",
                limits[i]);
    for (size_t i = 0; i < testbed->host_count; i++)
        check_host(entry_at(settings, "hosts", i), testbed, &testbed->hosts[i], fleet, names);
    for (size_t i = 0; i < testbed->host_count; i++)
        check_ports_and_nics(entry_at(settings, "hosts", i), testbed, &testbed->hosts[i], fleet,
                             ends);
    check_overlaps(testbed, ends);
    check_launch(settings, testbed);
    check_fillers(settings, testbed);
    check_devices(settings, config);
}
