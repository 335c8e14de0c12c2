#include "primary/orchestrator/doctor/passage.h"

#include "common/config/pci.h"

#define CHECK "RoCE"

static void remedy_fabric(struct checkup *checkup)
{
    checkup_remedy(checkup,
                   "Check the cables, the addresses, link.vlan, each port's gateway_mac, "
                   "the routes back to the ports' addresses, and filters on UDP port 4791.");
}

static void remedy_firmware(struct checkup *checkup, const struct path_end *deaf)
{
    struct pci_device pci;
    const char *address = pci_parse(deaf->port->device, &pci) ? pci.address : "PCI_ADDRESS";

    checkup_remedy(
        checkup,
        "A ConnectX or BlueField may keep UDP port 4791 for its own RoCE engine. Anytest "
        "changes no setting; on %s, from the cheapest on:",
        deaf->host->name);
    checkup_remedy(checkup, "1. Make the port a function or NIC that carries no RDMA, or try a "
                            "newer firmware. Cost: a spare port, or a firmware reset.");
    checkup_remedy(checkup,
                   "2. Switch its RoCE off in the driver: `devlink dev param set pci/%s name "
                   "enable_roce value false cmode driverinit` "
                   "then `devlink dev reload pci/%s`. Cost: the link drops, and the function has "
                   "no RoCE until that is set back or the host reboots.",
                   address, address);
    checkup_remedy(checkup,
                   "3. Switch it off in the firmware: `mlxconfig -d %s set ROCE_CONTROL=1`, then a "
                   "firmware reset or a power "
                   "cycle. Cost: that outage, and no RoCE, across reboots, until it is set back to "
                   "2. Some firmware withholds the port even so.",
                   address);
    checkup_remedy(checkup, "Meanwhile the verbs-only tests still run: `anytest run e2e/pair` and "
                            "the other e2e scenarios.");
}

static void report_deaf(struct checkup *checkup, const struct testbed *testbed,
                        const struct path_end *deaf, const char *what)
{
    checkup_add(checkup, OUTCOME_FAIL, CHECK, "%s: RoCE does not reach DPDK on %s %s", what,
                deaf->host->name, deaf->port->name);
    remedy_fabric(checkup);
    if (testbed->kind != TESTBED_MODEL)
        remedy_firmware(checkup, deaf);
}

void passage_advise_macs(struct checkup *checkup, const struct path *path,
                         const struct roce_mac configured[2])
{
    const struct path_end *ends[] = { &path->sender, &path->receiver };
    struct error which = { "" }, keys = { "" };
    char mac[ROCE_MAC_TEXT_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
        const struct port_conf *port = ends[i]->port;

        if (!port || !memcmp(&port->mac, &configured[i], sizeof(port->mac)))
            continue;
        bool own = roce_mac_is_set(&port->mac);

        error_format(&which, "%s%s%s under %s", which.text, *which.text ? " and " : "", port->name,
                     own ? "a MAC of its own, not the NIC's" : "the NIC's MAC, not its `mac`");
        error_format(&keys, "%s%sIn port %s of %s, set `mac = \"%s\";`.", keys.text,
                     *keys.text ? " " : "", port->name, ends[i]->host->name,
                     own ? roce_mac_format(&port->mac, mac) : "auto");
    }
    checkup_add(checkup, OUTCOME_FAIL, CHECK, "passes both ways only with %s", which.text);
    checkup_remedy(checkup, "%s", keys.text);
}

/* ", with p0 under the NIC's MAC" */
static struct error name_macs(const struct path *path)
{
    const struct port_conf *ports[] = { path->sender.port, path->receiver.port };
    struct error words = { "" };
    char mac[ROCE_MAC_TEXT_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(ports); i++)
        if (ports[i] && port_is_pci(ports[i]))
            error_format(&words, "%s%s%s under %s", words.text, *words.text ? " and " : ", with ",
                         ports[i]->name,
                         roce_mac_is_set(&ports[i]->mac) ? roce_mac_format(&ports[i]->mac, mac)
                                                         : "the NIC's MAC");
    return words;
}

void passage_judge(struct checkup *checkup, const struct testbed *testbed, const struct path *path,
                   struct passage passage)
{
    const char *what = passage.arrived      ? "requests arrive, but no answer comes back"
                       : passage.would_know ? "no request arrives"
                                            : "no answer comes back";
    const struct path_end *deaf =
        passage.arrived || !passage.would_know ? &path->sender : &path->receiver;

    if (passage.both_ways) {
        checkup_add(checkup, OUTCOME_OK, CHECK, "passes both ways%s",
                    path->role == ROLE_E2E ? ", verbs to verbs" : name_macs(path).text);
    } else if (!passage.sent) {
        checkup_add(checkup, OUTCOME_FAIL, CHECK, "cannot tell: the sender sent no request");
        checkup_remedy(checkup, "Try again with -o DIR, and see the logs there.");
    } else if (passage.sender_heard) {
        checkup_add(checkup, OUTCOME_FAIL, CHECK, "comes back, but no request succeeds");
        checkup_remedy(checkup, "Look for a device on the path that changes frames. With -o DIR, "
                                "`anytest analyze DIR` shows the NAKs and bad ICRCs.");
    } else if (deaf->port) {
        report_deaf(checkup, testbed, deaf, what);
    } else {
        checkup_add(checkup, OUTCOME_FAIL, CHECK, "%s", what);
        remedy_fabric(checkup);
    }
}
