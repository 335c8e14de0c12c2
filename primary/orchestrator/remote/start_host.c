#include "primary/orchestrator/remote/start_host.h"

#include <errno.h>
#include <inttypes.h>

#include "common/config/pci.h"
#include "common/util/paths.h"
#include "primary/orchestrator/remote/remote_command.h"

const struct launcher_type *launcher_of(const struct host_conf *host)
{
    static const struct launcher_type types[] = {
        [LAUNCHER_LOCAL] = { "local", .start_s = 300, .shares_machine = true },
        [LAUNCHER_SSH] = { "ssh", .start_s = 300 },
        [LAUNCHER_SLURM] = { "slurm", .start_s = 300 },
        [LAUNCHER_PERFTEST] = { "perftest", .start_s = 1200 },
        [LAUNCHER_LAB] = { "lab", .start_s = 1200, .shares_machine = true, .lab_verb = "enter" },
        [LAUNCHER_LAB_GUEST] = { "lab-guest", .start_s = 1200, .lab_verb = "guest",
                                 .wait_notice = "booting the lab's guest, which takes 10-40 s; "
                                                "the first use also downloads a kernel" },
    };

    return &types[host->launcher];
}

#define add_option(argv, flag, ...) (argv_add(argv, flag), argv_add(argv, __VA_ARGS__))

static void add_guest_options(const struct launch_site *site, GPtrArray *argv)
{
    const struct lab_conf *lab = &site->config->lab;
    uint32_t vlan = site->config->testbed.link.vlan;

    add_option(argv, "--share", "%s", site->folder);
    add_option(argv, "--rate", "%" PRIu64, lab->rate_bps);
    add_option(argv, "--buffer", "%" PRIu64, (uint64_t)lab->buffer_bytes);
    add_option(argv, "--red-min", "%" PRIu64, (uint64_t)lab->red_min_bytes);
    add_option(argv, "--red-max", "%" PRIu64, (uint64_t)lab->red_max_bytes);
    add_option(argv, "--red-probability", "%.6f", lab->red_probability);
    add_option(argv, "--quanta", "%u,%u", lab->quanta[0], lab->quanta[1]);
    if (vlan)
        add_option(argv, "--vlan", "%u", vlan);
}

/* The script that enters the lab, boots its guest, or runs beside a guest that runs perftest. */
static int add_lab_script(const struct launch_site *site, const struct host_conf *host,
                          GPtrArray *argv, struct error *err)
{
    bool perftest = host->launcher == LAUNCHER_PERFTEST;
    char script[PATH_MAX], address[ROCE_IP_TEXT_MAX];
    int rc = paths_shipped(perftest ? "scripts/lab-guest/perftest" : "scripts/lab", script, err);

    if (rc || (!site->lab->path[0] && (rc = scratch_create(site->lab, err))))
        return rc;
    argv_add_words(argv, script, perftest ? "beside" : launcher_of(host)->lab_verb,
                   site->lab->path);
    if (perftest) {
        argv_add(argv, "%s", roce_ip_format(&site->config->testbed.perftest.address, address));
        argv_add(argv, "%s", roce_ip_format(nic_control_address(host->nics), address));
        argv_add(argv, "%s/logs", site->folder);
    }
    for (size_t i = 0; host->launcher == LAUNCHER_LAB_GUEST && i < host->port_count; i++)
        if (port_is_pci(&host->ports[i]))
            argv_add(argv, "--pci");
    if (host->launcher != LAUNCHER_LAB)
        add_guest_options(site, argv);
    argv_add(argv, "--");
    return 0;
}

static int add_command(const struct launch_site *site, const struct host_conf *host,
                       GPtrArray *argv, struct error *err)
{
    const struct testbed *testbed = &site->config->testbed;
    char program[PATH_MAX];

    if (host->launcher == LAUNCHER_PERFTEST && !testbed_boots_perftest(testbed)) {
        host = testbed_tester(testbed);
        if (host->launcher == LAUNCHER_SLURM && !getenv("SLURM_JOB_ID"))
            return error_set(err, -EINVAL,
                             "perftest's exchange needs a second task on host %s; run this inside "
                             "an allocation, as from salloc",
                             host->name);
    }
    if (host_is_away(host))
        return remote_command_host(&testbed->launch, host, NULL, NULL, argv, err);
    int rc = paths_program("anytest", program, err);

    if (rc || (host->launcher != LAUNCHER_LOCAL && (rc = add_lab_script(site, host, argv, err))))
        return rc;
    argv_add_words(argv, program, "host");
    return 0;
}

int start_host(const struct launch_site *site, const struct host_conf *host, const int fds[3],
               struct process *process, struct error *err)
{
    g_autoptr(GPtrArray) argv = g_ptr_array_new_with_free_func(g_free);
    int rc = add_command(site, host, argv, err);
    struct process_spec spec = {
        .argv = argv_end(argv),
        .fds = { fds[0], fds[1], fds[2] },
        .own_session = true,
        .cleans_up = host_is_away(host),
    };

    return rc ? rc : process_spawn(&spec, process, err);
}
