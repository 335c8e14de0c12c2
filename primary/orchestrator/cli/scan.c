/* anytest scan: which NIC, leaf or uplink of a fleet is unlike its peers. */
#include <errno.h>

#include "common/config/units.h"
#include "common/util/hostlist.h"
#include "primary/orchestrator/cli/fleet_hosts.h"
#include "primary/orchestrator/remote/slurm.h"
#include "primary/orchestrator/run/claim.h"
#include "primary/orchestrator/scan/scan.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define FLOW_PACKETS_MIN 16

static bool is_scanned(const struct testbed *testbed, const struct host_conf *host)
{
    return host->nic_count || (!host->port_count && testbed->kind != TESTBED_MODEL);
}

static int check(const struct testbed *testbed, struct error *err)
{
    double packets = (double)testbed->limits.rate_bps * (double)scan_duration_ns(testbed) / 8e9 /
                     (testbed->link.mtu_bytes + PROBE_WIRE_BYTES);
    size_t hosts = 0;

    for (size_t i = 0; i < testbed->host_count; i++)
        hosts += is_scanned(testbed, &testbed->hosts[i]);
    if (hosts < 2)
        return error_set(err, -EINVAL,
                         "a scan needs NICs on two hosts or more, and %s has %s; to try one, give "
                         "--testbed fleet",
                         testbed->name, hosts ? "one" : "none");
    if ((testbed->limits.rate_bps && packets < FLOW_PACKETS_MIN) ||
        scan_duration_ns(testbed) < NS_PER_MS / 2)
        return error_set(err, -EINVAL,
                         "the limits leave a flow under %d packets or 500us; raise limits.rate, "
                         "limits.duration or scan.duration",
                         FLOW_PACKETS_MIN);
    return 0;
}

static void print_hosts(const struct testbed *testbed, enum launcher launcher, const char *how)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (const struct host_conf *host = testbed->hosts; host < testbed->hosts + testbed->host_count;
         host++)
        if (host->launcher == (int)launcher && is_scanned(testbed, host))
            g_ptr_array_add(names, (void *)host->name);
    if (names->len)
        printf("%-17s %s (%u, %s)\n", "Hosts", hostlist_compress(names), names->len,
               testbed->kind == TESTBED_MODEL ? "simulated" : how);
}

static int describe(const struct testbed *testbed)
{
    uint64_t limit_bps = testbed->limits.rate_bps;

    puts("Dry run of a scan. Nothing was sent, and no host was reached.\n");
    print_hosts(testbed, LAUNCHER_SLURM, textf("by one srun step for each %d", FANOUT_STEP_HOSTS));
    print_hosts(testbed, LAUNCHER_SSH,
                textf("by ssh, %u logins at a time", testbed->launch.fanout));
    print_hosts(testbed, LAUNCHER_LOCAL, "on this machine");
    printf("%-17s DSCP %u, RC writes at an MTU of up to %u\n", "Class", testbed->link.dscp,
           testbed->link.mtu_bytes);
    printf("%-17s %s from any one NIC\n", "Peak rate",
           limit_bps ? UNITS_TEXT(UNITS_RATE, limit_bps) : "the port's");
    printf("%-17s up to %u packets or %s, and as long again to complete\n", "One flow",
           testbed->scan.packets, UNITS_TEXT(UNITS_TIME, scan_duration_ns(testbed)));
    printf("%-17s up to %d rounds of %d flows a NIC within its leaf; where leaves are unknown, up "
           "to %d\n",
           "NICs", SCAN_NIC_ROUNDS, SCAN_FEW_PORTS, SCAN_NIC_ROUNDS_UNPLACED);
    printf("%-17s up to %d rounds, with one flow at a time out of each leaf, on %u source ports\n",
           "Uplinks", SCAN_SWEEPS * SCAN_TRIES + SCAN_DOUBT_ROUNDS, testbed->scan.ports);
    printf("%-17s %s\n", "Under load",
           testbed->limits.fill_buffer ? textf("up to %d rounds in which every NIC sends to "
                                               "another leaf, if limits.rate allows it the port's",
                                               SCAN_LOAD_ROUNDS + 1)
                                       : "nothing, without limits.fill_buffer");
    return EXIT_CLEAN;
}

static int perform(const struct options *options, const struct config *config, GHashTable *places,
                   struct error *err)
{
    const struct testbed *testbed = &config->testbed;
    g_autoptr(GPtrArray) absent = g_ptr_array_new();
    char folder[PATH_MAX];

    for (size_t i = 0; i < testbed->host_count; i++)
        g_ptr_array_add(absent, is_scanned(testbed, &testbed->hosts[i]) ? NULL : "it has no NIC");
    if (claim_folder(options->folder, "scan", folder, err))
        return EXIT_USAGE;
    if (fleet_save_settings(options, config, folder, err))
        return EXIT_NO_VERDICT;
    signals_catch();

    int rc = scan_run(
        &(struct scan_request){
            { config, "--probe", folder, .absent = (const char *const *)absent->pdata },
            testbed,
            places,
            folder,
            testbed->kind == TESTBED_MODEL ? &config->model.fleet : NULL },
        err);

    progress_clear();
    if (rc && rc != -EINTR)
        return rc == -EINVAL ? EXIT_USAGE : EXIT_NO_VERDICT;
    return fleet_report(folder, err);
}

static int scan(const struct options *options, struct error *err)
{
    struct config config FREED_ON_RETURN = { 0 };
    const struct testbed *testbed = &config.testbed;
    g_autoptr(GHashTable) places = NULL;
    bool slurm = false;

    if (options->operands[0])
        return error_set(err, EXIT_USAGE,
                         "scan takes no operand, but \"%.80s\" was given; use --hosts or --testbed",
                         options->operands[0]);
    if (fleet_hosts_load(options, "fleet", &config, err) || check(testbed, err))
        return EXIT_USAGE;
    for (size_t i = 0; i < testbed->host_count; i++)
        slurm |= testbed->hosts[i].launcher == LAUNCHER_SLURM && testbed->kind != TESTBED_MODEL &&
                 !options->dry_run;
    if ((slurm || *testbed->scan.topology) &&
        !(places = slurm_read_topology(testbed->scan.topology, err)))
        return EXIT_USAGE;
    return options->dry_run ? describe(testbed) : perform(options, &config, places, err);
}

static const struct option_row rows[] = {
    { "testbed", 0, "T", OPTIONS(testbed),
      "the fleet: a shipped name or a file (default: fleet, a simulation)" },
    ROWS_OF_A_FLEET,
    ROW_SET,
    ROW_FOLDER,
    ROW_DRY_RUN,
    { 0 },
};

const struct command command_scan = {
    "scan",
    "[--hosts LIST]",
    "find the bad NIC, leaf or uplink among thousands",
    "Runs short RDMA writes between the NICs of idle hosts, within each leaf and then across "
    "leaves\n"
    "from many source ports, and names what is slower, lossier or later than its peers. It needs "
    "no\n"
    "DPDK or hugepages, and ends by drafting a testbed of the suspects for `anytest diagnose`.\n",
    rows,
    .operands_max = 1,
    .run = scan
};
