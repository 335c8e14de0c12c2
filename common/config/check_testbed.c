#include <net/if.h>
#include <string.h>

#include "common/config/check.h"
#include "common/config/pci.h"

/* A port or a NIC, as far as they are alike. */
struct endpoint {
    const struct draft *entry;
    const char *name, *device;
    const struct roce_ip *address; /* of the version in use */
    uint32_t addresses;
};

static size_t endpoint_count(const struct host_conf *host)
{
    return host->port_count + host->nic_count;
}

static struct endpoint endpoint_at(const struct draft *draft, const struct testbed *testbed,
                                   size_t host_index, size_t index)
{
    const struct draft *entry = draft_entry(draft, "hosts", host_index);
    const struct host_conf *host = &testbed->hosts[host_index];
    bool v6 = testbed->link.ip_version == 6;
    const struct nic_conf *nic;

    if (index < host->port_count) {
        const struct port_conf *port = &host->ports[index];

        return (struct endpoint){ draft_entry(entry, "ports", index), port->name, port->device,
                                  v6 ? &port->address6 : &port->address, port->addresses };
    }
    index -= host->port_count;
    nic = &host->nics[index];
    return (struct endpoint){ draft_entry(entry, "nics", index), nic->name, nic->device,
                              v6 ? &nic->address6 : &nic->address, 1 };
}

static const char *address_key(const struct testbed *testbed)
{
    return testbed->link.ip_version == 6 ? "address6" : "address";
}

static int ip_version_exists(const struct draft *draft, const struct testbed *testbed,
                             struct error *err)
{
    if (testbed->link.ip_version == 5)
        return draft_error(draft, "link.ip", err, "link.ip is 5; it must be 4 or 6");
    return 0;
}

static int hardware_states_limits(const struct draft *draft, const struct testbed *testbed,
                                  struct error *err)
{
    static const char *const limits[] = { "limits.rate", "limits.duration", "limits.pause" };

    for (size_t i = 0; testbed->kind == TESTBED_HARDWARE && i < ARRAY_SIZE(limits); i++)
        if (!draft_states(draft, limits[i]))
            return draft_error(draft, "kind", err,
                               "a hardware testbed must state %s; add limits = { rate = "
                               "\"10Gbps\"; duration = \"1s\"; pause = \"1ms\"; }; with figures "
                               "that your fabric can bear",
                               limits[i]);
    return 0;
}

static int cores_differ(const struct draft *entry, const struct host_conf *host, struct error *err)
{
    for (size_t i = 0; i < host->core_count; i++)
        for (size_t j = 0; j < i; j++)
            if (host->cores[i] == host->cores[j])
                return draft_error(entry, "cores", err, "cores lists %u twice; list each once",
                                   host->cores[i]);
    return 0;
}

static int hosts_are_sound(const struct draft *draft, const struct testbed *testbed,
                           struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < testbed->host_count; i++) {
        const struct draft *entry = draft_entry(draft, "hosts", i);
        const struct host_conf *host = &testbed->hosts[i];

        for (size_t j = 0; j < i; j++)
            if (strcmp(testbed->hosts[j].name, host->name) == 0)
                return draft_error(entry, "name", err, "two hosts are named %s; rename one",
                                   host->name);
        if (!endpoint_count(host))
            return draft_error(entry, "name", err, "host %s has nothing to run; add ports or nics",
                               host->name);
        if ((host->launcher == LAUNCHER_LAB || host->launcher == LAUNCHER_LAB_GUEST) &&
            testbed->kind != TESTBED_LAB)
            return draft_error(entry, "launcher", err,
                               "this launcher needs a testbed of kind lab; use local");
        rc = cores_differ(entry, host, err);
    }
    return rc;
}

static int port_device_works(struct endpoint port, struct error *err)
{
    struct pci_device pci;

    if (pci_parse(port.device, &pci)) {
        const char *why = pci_refuse_arguments(pci.arguments);

        return why ? draft_error(port.entry, "device", err, "device is \"%.80s\"; %s", port.device,
                                 why)
                   : 0;
    }
    if (strstr(port.device, "af_packet") || strstr(port.device, "af_xdp"))
        return draft_error(port.entry, "device", err,
                           "af_packet and af_xdp do not work from a DPDK secondary process; use "
                           "pcap:INTERFACE");
    if (!strcmp(port.device, "model") || !strcmp(port.device, "null"))
        return 0;
    /* A comma or '=' would add arguments to the DPDK device. */
    if (!strncmp(port.device, "pcap:", 5) && port.device[5] && strlen(port.device + 5) < IFNAMSIZ &&
        !strpbrk(port.device, ",= \t\n/"))
        return 0;
    return draft_error(port.entry, "device", err,
                       "device is \"%.80s\"; it must be model, null or pcap:INTERFACE, or a PCI "
                       "address such as pci:0000:3b:00.0",
                       port.device);
}

static int endpoint_is_sound(struct endpoint end, const struct testbed *testbed, struct error *err)
{
    struct roce_ip last = roce_ip_add(end.address, end.addresses - 1);
    bool is_model = strcmp(end.device, "model") == 0;

    if (is_model && testbed->kind != TESTBED_MODEL)
        return draft_error(end.entry, "device", err,
                           "device model needs a testbed of kind model; name a real device");
    if (!is_model && testbed->kind == TESTBED_MODEL)
        return draft_error(end.entry, "device", err,
                           "a testbed of kind model has no real device; write device = \"model\";");
    if (!roce_ip_is_set(end.address))
        return draft_error(end.entry, address_key(testbed), err,
                           "%s has no %s, which link.ip = %u needs; add one", end.name,
                           address_key(testbed), testbed->link.ip_version);
    if (roce_ip_is_v4(&last) != roce_ip_is_v4(end.address) ||
        memcmp(&last, end.address, sizeof(last)) < 0)
        return draft_error(end.entry, address_key(testbed), err,
                           "the addresses of %s run past the last one; start lower", end.name);
    return 0;
}

static bool holds_address(struct endpoint end, const struct roce_ip *ip)
{
    struct roce_ip last = roce_ip_add(end.address, end.addresses - 1);

    return memcmp(end.address, ip, sizeof(*ip)) <= 0 && memcmp(ip, &last, sizeof(*ip)) <= 0;
}

/* Against every endpoint before it. */
static int endpoint_is_distinct(const struct draft *draft, const struct testbed *testbed,
                                size_t host, size_t index, struct error *err)
{
    struct endpoint end = endpoint_at(draft, testbed, host, index);

    for (size_t h = 0; h <= host; h++) {
        for (size_t i = 0; i < (h == host ? index : endpoint_count(&testbed->hosts[h])); i++) {
            struct endpoint other = endpoint_at(draft, testbed, h, i);

            if (h == host && strcmp(other.name, end.name) == 0)
                return draft_error(end.entry, "name", err,
                                   "two ports or NICs of this host are named %s; rename one",
                                   end.name);
            if (holds_address(other, end.address) || holds_address(end, other.address))
                return draft_error(end.entry, address_key(testbed), err,
                                   "%s shares an address with %s of host %s; move one, or lower "
                                   "addresses",
                                   end.name, other.name, testbed->hosts[h].name);
        }
    }
    return 0;
}

static int endpoints_are_sound(const struct draft *draft, const struct testbed *testbed,
                               struct error *err)
{
    int rc;

    for (size_t h = 0; h < testbed->host_count; h++) {
        for (size_t i = 0; i < endpoint_count(&testbed->hosts[h]); i++) {
            struct endpoint end = endpoint_at(draft, testbed, h, i);

            if ((i < testbed->hosts[h].port_count && (rc = port_device_works(end, err))) ||
                (rc = endpoint_is_sound(end, testbed, err)) ||
                (rc = endpoint_is_distinct(draft, testbed, h, i, err)))
                return rc;
        }
    }
    return 0;
}

int check_testbed(const struct draft *draft, struct config *config, struct error *err)
{
    static int (*const rules[])(const struct draft *, const struct testbed *, struct error *) = {
        ip_version_exists, hardware_states_limits, hosts_are_sound,  endpoints_are_sound,
        check_perftest,    check_launch,           check_real_ports,
    };
    int rc = 0;

    config->testbed.link.rate_stated = draft_states(draft, "link.rate");
    if (!draft_states(draft, "limits.fill_buffer"))
        config->testbed.limits.fill_buffer = config->testbed.kind != TESTBED_HARDWARE;
    for (size_t i = 0; !rc && i < ARRAY_SIZE(rules); i++)
        rc = rules[i](draft, &config->testbed, err);
    return rc ? rc : check_devices(draft, config, err);
}
