#include "primary/orchestrator/doctor/probe_result.h"

#include "common/config/pci.h"
#include "common/util/text.h"

#define CHECK "RoCE"

static void remedy_fabric(struct check_list *checks)
{
    check_remedy(checks, "Check the cables, the addresses, link.vlan, each port's gateway_mac, "
                         "the routes back to the ports' addresses, and filters on UDP port 4791.");
}

static void remedy_firmware(struct check_list *checks, const struct path_end *deaf)
{
    struct pci_device pci;
    const char *address = pci_parse(deaf->port->device, &pci) ? pci.address : "PCI_ADDRESS";

    check_remedy(checks,
                 "A ConnectX or BlueField may keep UDP port 4791 for its own RoCE engine. Anytest "
                 "changes no setting; on %s, from the cheapest on:",
                 deaf->host->name);
    check_remedy(checks, "1. Make the port a function or NIC that carries no RDMA, or try a "
                         "newer firmware. Cost: a spare port, or a firmware reset.");
    check_remedy(checks,
                 "2. Switch its RoCE off in the driver: `devlink dev param set pci/%s name "
                 "enable_roce value false cmode driverinit` "
                 "then `devlink dev reload pci/%s`. Cost: the link drops, and the function has "
                 "no RoCE until that is set back or the host reboots.",
                 address, address);
    check_remedy(checks,
                 "3. Switch it off in the firmware: `mlxconfig -d %s set ROCE_CONTROL=1`, then a "
                 "firmware reset or a power "
                 "cycle. Cost: that outage, and no RoCE, across reboots, until it is set back to "
                 "2. Some firmware withholds the port even so.",
                 address);
    check_remedy(checks, "Meanwhile the verbs-only tests still run: `anytest run e2e/pair` and "
                         "the other e2e scenarios.");
}

static void report_deaf(struct check_list *checks, const struct testbed *testbed,
                        const struct path_end *deaf, const char *what)
{
    check_add(checks, CHECK_FAIL, CHECK, "%s: RoCE does not reach DPDK on %s %s", what,
              deaf->host->name, deaf->port->name);
    remedy_fabric(checks);
    if (testbed->kind != TESTBED_MODEL)
        remedy_firmware(checks, deaf);
}

void probe_advise_macs(struct check_list *checks, const struct path *path,
                       const struct roce_mac configured[2])
{
    const struct path_end *ends[] = { &path->sender, &path->receiver };
    const char *which = "", *keys = "";
    char mac[ROCE_MAC_TEXT_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
        const struct port_conf *port = ends[i]->port;

        if (!port || !memcmp(&port->mac, &configured[i], sizeof(port->mac)))
            continue;
        bool own = roce_mac_is_set(&port->mac);

        which = text_join(
            which, " and ",
            textf("%s under %s", port->name,
                  own ? "a MAC of its own, not the NIC's" : "the NIC's MAC, not its `mac`"));
        keys =
            text_join(keys, " ",
                      textf("In port %s of %s, set `mac = \"%s\";`.", port->name,
                            ends[i]->host->name, own ? roce_mac_format(&port->mac, mac) : "auto"));
    }
    check_add(checks, CHECK_FAIL, CHECK, "passes both ways only with %s", which);
    check_remedy(checks, "%s", keys);
}

/* ", with p0 under the NIC's MAC" */
static const char *name_macs(const struct path *path)
{
    const struct port_conf *ports[] = { path->sender.port, path->receiver.port };
    const char *words = "";
    char mac[ROCE_MAC_TEXT_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(ports); i++)
        if (ports[i] && port_is_pci(ports[i]))
            words = textf("%s%s%s under %s", words, *words ? " and " : ", with ", ports[i]->name,
                          roce_mac_is_set(&ports[i]->mac) ? roce_mac_format(&ports[i]->mac, mac)
                                                          : "the NIC's MAC");
    return words;
}

void probe_judge(struct check_list *checks, const struct testbed *testbed, const struct path *path,
                 struct probe_result result)
{
    const char *what = result.arrived      ? "requests arrive, but no answer comes back"
                       : result.would_know ? "no request arrives"
                                           : "no answer comes back";
    const struct path_end *deaf =
        result.arrived || !result.would_know ? &path->sender : &path->receiver;

    if (result.both_ways) {
        check_add(checks, CHECK_OK, CHECK, "passes both ways%s",
                  path->role == ROLE_E2E ? ", verbs to verbs" : name_macs(path));
    } else if (!result.sent) {
        check_add(checks, CHECK_FAIL, CHECK, "cannot tell: the sender sent no request");
        check_remedy(checks, "Try again with -o DIR, and see the logs there.");
    } else if (result.sender_heard) {
        check_add(checks, CHECK_FAIL, CHECK, "comes back, but no request succeeds");
        check_remedy(checks, "Look for a device on the path that changes frames. With -o DIR, "
                             "`anytest analyze DIR` shows the NAKs and bad ICRCs.");
    } else if (deaf->port) {
        report_deaf(checks, testbed, deaf, what);
    } else {
        check_add(checks, CHECK_FAIL, CHECK, "%s", what);
        remedy_fabric(checks);
    }
}
