/* What a testbed must say when a host runs stock perftest and nothing of ours. */
#include "common/config/check.h"

static bool has_gateway(const struct testbed *testbed)
{
    for (size_t h = 0; h < testbed->host_count; h++) {
        for (size_t p = 0; p < testbed->hosts[h].port_count; p++) {
            const struct port_conf *port = &testbed->hosts[h].ports[p];

            if (port->roles & (PORT_NP | PORT_RP) && !roce_mac_is_set(&port->gateway_mac))
                return false;
        }
    }
    return true;
}

static int nic_is_reachable(const struct draft *entry, const struct testbed *testbed,
                            const struct nic_conf *nic, struct error *err)
{
    if (!roce_mac_is_set(&nic->mac) && !has_gateway(testbed))
        return draft_error(entry, "name", err,
                           "perftest does not tell the MAC of %s; give the NIC a mac, or the "
                           "tester's port a gateway_mac",
                           nic->name);
    if (!roce_ip_is_set(nic_control_address(nic)))
        return draft_error(entry, "name", err,
                           "perftest's TCP exchange needs an IPv4 address of the host of %s; add "
                           "control_address",
                           nic->name);
    return 0;
}

static int host_is_sound(const struct draft *entry, const struct testbed *testbed,
                         const struct host_conf *host, struct error *err)
{
    int rc = 0;

    if (testbed->kind != TESTBED_HARDWARE && testbed->kind != TESTBED_LAB)
        return draft_error(entry, "launcher", err,
                           "perftest needs a testbed of kind hardware or lab");
    if (host->port_count || !testbed_tester(testbed))
        return draft_error(entry, "launcher", err,
                           "a host that runs perftest has only nics; give another host the ports");
    if (!roce_ip_is_set(&testbed->perftest.address))
        return draft_error(entry, "launcher", err,
                           "perftest needs perftest.address: an IPv4 address that the kernel of "
                           "host %s has, and that this host can reach",
                           testbed_tester(testbed)->name);
    for (size_t i = 0; !rc && i < host->nic_count; i++)
        rc = nic_is_reachable(draft_entry(entry, "nics", i), testbed, &host->nics[i], err);
    return rc;
}

/* 0.0.0.0 would listen everywhere. */
static bool is_unicast(const struct roce_ip *ip)
{
    return !roce_ip_is_set(ip) || (ip->bytes[12] && ip->bytes[12] < 224);
}

int check_perftest(const struct draft *draft, const struct testbed *testbed, struct error *err)
{
    int rc = 0;

    if (!is_unicast(&testbed->perftest.address))
        return draft_error(draft, "perftest.address", err,
                           "perftest.address must be one address of the tester's host");
    for (size_t i = 0; !rc && i < testbed->host_count; i++)
        if (testbed->hosts[i].launcher == LAUNCHER_PERFTEST)
            rc = host_is_sound(draft_entry(draft, "hosts", i), testbed, &testbed->hosts[i], err);
    return rc;
}
