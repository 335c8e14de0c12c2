/* anytest triage: which NICs are suspect, by their counters. */
#include <errno.h>
#include <unistd.h>

#include "common/config/units.h"
#include "common/util/text.h"
#include "primary/orchestrator/cli/fleet_hosts.h"
#include "primary/orchestrator/run/claim.h"
#include "primary/orchestrator/system/signals.h"
#include "primary/orchestrator/triage/triage.h"

#define SINCE "1h"
#define INTERVAL "5s"
#define INTERVAL_MAX_NS (3600 * NS_PER_S)

static int check(const struct options *options, struct error *err)
{
    bool live = options->hosts || options->testbed;

    if (!!options->operands[0] + !!options->prometheus + live != 1)
        return error_set(err, -EINVAL,
                         "triage takes one source of counters: saved ones as PATH [PATH], or "
                         "--prometheus URL, or --hosts LIST");
    if (options->since && !options->prometheus)
        return error_set(err, -EINVAL, "--since goes with --prometheus");
    if (!live && (options->interval || options->launcher || options->sets.count))
        return error_set(err, -EINVAL, "--interval, --launcher and --set go with --hosts");
    return 0;
}

static int load_hosts(const struct options *options, struct config *config, uint64_t *interval_ns,
                      struct error *err)
{
    const char *text = options->interval ?: INTERVAL;
    struct quantity interval;

    if (units_parse(UNITS_TIME, text, &interval) || interval.bare ||
        interval.value < 100 * NS_PER_MS || interval.value > INTERVAL_MAX_NS)
        return error_set(err, -EINVAL, "--interval is \"%.40s\"; give from 100ms to 3600s", text);
    *interval_ns = (uint64_t)interval.value;
    if (fleet_hosts_load(options, NULL, config, err))
        return -EINVAL;
    return config->testbed.kind == TESTBED_HARDWARE
               ? 0
               : error_set(err, -EINVAL,
                           "the hosts of %s exist only during a run, and have no counters",
                           config->testbed.name);
}

static int perform(const struct options *options, struct triage *triage, struct config *config,
                   struct error *err)
{
    bool live = options->hosts || options->testbed;
    uint64_t interval_ns = 0;
    char folder[PATH_MAX];
    int rc;

    triage->survey = (struct survey){ "triage", .started = utc_now_text() };
    if (live)
        rc = load_hosts(options, config, &interval_ns, err);
    else if (options->prometheus)
        rc = prometheus_read(triage, options->prometheus, options->since ?: SINCE, err);
    else
        rc = dumps_read(triage, options->operands[0], options->operands[1], err);
    if (rc)
        return rc == -EINVAL ? EXIT_USAGE : EXIT_NO_VERDICT;
    if (claim_folder(options->folder, "triage", folder, err))
        return EXIT_USAGE;
    for (const char **name = (const char *[]){ "streams", "logs", "config", NULL }; !live && *name;
         name++)
        rmdir(arena_path(folder, *name));
    signals_catch();
    if ((live && (fleet_save_settings(options, config, folder, err) ||
                  live_read(triage, config, interval_ns, folder, err))) ||
        triage_conclude(triage, live ? FLEET_SETTINGS_FILE : NULL, folder, err))
        return EXIT_NO_VERDICT;
    return fleet_report(folder, err);
}

static int run(const struct options *options, struct error *err)
{
    struct config config FREED_ON_RETURN = { 0 };
    struct triage triage = { 0 };

    if (check(options, err))
        return EXIT_USAGE;
    census_open(&triage.census);

    int status = perform(options, &triage, &config, err);

    census_close(&triage.census);
    return status;
}

static const struct option_row rows[] = {
    { "prometheus", 0, "URL", OPTIONS(prometheus), "ask this server for node_exporter's metrics" },
    { "since", 0, "TIME", OPTIONS(since),
      "how far back, as in 30m, 2d or 2031-05-04T10:00 (default: " SINCE ")" },
    ROWS_OF_A_FLEET,
    { "testbed", 0, "T", OPTIONS(testbed), "read the hosts of this testbed" },
    { "interval", 0, "TIME", OPTIONS(interval),
      "between the two readings of those hosts (default: " INTERVAL ")" },
    ROW_SET,
    ROW_FOLDER,
    { 0 },
};

const struct command command_triage = {
    "triage",
    "[PATH [PATH]]",
    "name the suspect NICs by their counters; sends no RoCE",
    "Reads NICs' counters, and names those that pause, flap, lose packets or are set up unlike "
    "their\n"
    "peers. A PATH is a file or a tree of saved `ethtool -S`, `rdma statistic`, hw_counters or\n"
    "node_exporter output, such as gpu017/eth3.txt; two are before and after. It needs no root, "
    "DPDK\n"
    "or hugepages, and ends by drafting a testbed of the suspects for `anytest diagnose`.\n",
    rows,
    .operands_max = 2,
    .run = run
};
