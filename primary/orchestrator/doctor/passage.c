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
                    path->role == ROLE_E2E ? ", verbs to verbs" : "");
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
