#include "primary/orchestrator/remote/start_host.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "common/config/pci.h"
#include "common/util/paths.h"
#include "primary/orchestrator/remote/remote_command.h"

static void add_number(struct launch *launch, const char *flag, uint64_t value)
{
    launch_add(launch, "%s", flag);
    launch_add(launch, "%" PRIu64, value);
}

static int add_lab_script(const struct launch_site *site, const char *name, const char *verb,
                          struct launch *launch, struct error *err)
{
    char script[PATH_MAX];
    int rc = paths_shipped(name, script, err);

    if (!rc && !site->lab->path[0])
        rc = scratch_create(site->lab, err);
    if (rc)
        return rc;
    launch_add(launch, "%s", script);
    launch_add(launch, "%s", verb);
    launch_add(launch, "%s", site->lab->path);
    return 0;
}

static int prefix_lab(const struct launch_site *site, const struct host_conf *host,
                      struct launch *launch, struct error *err)
{
    (void)host;
    int rc = add_lab_script(site, "scripts/lab", "enter", launch, err);

    launch_add(launch, "--");
    return rc;
}

static void add_guest_options(const struct launch_site *site, struct launch *launch)
{
    const struct lab_conf *lab = &site->config->lab;
    uint32_t vlan = site->config->testbed.link.vlan;

    launch_add(launch, "--share");
    launch_add(launch, "%s", site->folder);
    add_number(launch, "--rate", lab->rate_bps);
    add_number(launch, "--buffer", lab->buffer_bytes);
    add_number(launch, "--red-min", lab->red_min_bytes);
    add_number(launch, "--red-max", lab->red_max_bytes);
    launch_add(launch, "--red-probability");
    launch_add(launch, "%.6f", lab->red_probability);
    launch_add(launch, "--quanta");
    launch_add(launch, "%u,%u", lab->quanta[0], lab->quanta[1]);
    if (vlan)
        add_number(launch, "--vlan", vlan);
    launch_add(launch, "--");
}

static int prefix_guest(const struct launch_site *site, const struct host_conf *host,
                        struct launch *launch, struct error *err)
{
    int rc = add_lab_script(site, "scripts/lab", "guest", launch, err);

    for (size_t i = 0; i < host->port_count; i++)
        if (port_is_pci(&host->ports[i]))
            launch_add(launch, "--pci");
    add_guest_options(site, launch);
    return rc;
}

/* Beside a guest that runs only perftest. */
static int prefix_perftest(const struct launch_site *site, const struct host_conf *host,
                           struct launch *launch, struct error *err)
{
    char address[ROCE_IP_TEXT_MAX];
    int rc = add_lab_script(site, "scripts/lab-guest/perftest", "beside", launch, err);

    launch_add(launch, "%s", roce_ip_format(&site->config->testbed.perftest.address, address));
    launch_add(launch, "%s", roce_ip_format(nic_control_address(host->nics), address));
    launch_add(launch, "%s/logs", site->folder);
    add_guest_options(site, launch);
    return rc;
}

static const struct launcher_type types[] = {
    [LAUNCHER_LOCAL] = { .name = "local", .start_s = 300, .shares_machine = true },
    [LAUNCHER_SSH] = { .name = "ssh", .start_s = 300 },
    [LAUNCHER_SLURM] = { .name = "slurm", .start_s = 300 },
    [LAUNCHER_PERFTEST] = { .name = "perftest", .start_s = 1200 },
    [LAUNCHER_LAB] = { .name = "lab",
                       .start_s = 1200,
                       .shares_machine = true,
                       .prefix = prefix_lab },
    [LAUNCHER_LAB_GUEST] = { .name = "lab-guest",
                             .patience = "booting the lab's guest, which takes 10-40 s; "
                                         "the first use also downloads a kernel",
                             .start_s = 1200,
                             .prefix = prefix_guest },
};

const struct launcher_type *launcher_of(const struct host_conf *host)
{
    return &types[host->launcher];
}

static int command_away(const struct launch_conf *conf, const struct host_conf *host,
                        const char *const *words, struct launch *launch, struct error *err)
{
    struct payload payload;
    int rc = payload_find(conf, &payload, err);

    return rc ? rc : reach_anytest(&(struct reach){ conf, host, &payload }, words, launch, err);
}

int launcher_command(const struct launch_site *site, const struct host_conf *host,
                     struct launch *launch, struct error *err)
{
    const struct testbed *testbed = &site->config->testbed;

    if (host->launcher == LAUNCHER_PERFTEST && !testbed_boots_perftest(testbed)) {
        host = testbed_tester(testbed);
        if (host->launcher == LAUNCHER_SLURM && !getenv("SLURM_JOB_ID"))
            return error_set(err, -EINVAL,
                             "perftest's exchange needs a second task on host %s; run this inside "
                             "an allocation, as from salloc",
                             host->name);
    }
    if (host_is_away(host))
        return command_away(&testbed->launch, host, (const char *[]){ "host", NULL }, launch, err);

    const struct launcher_type *type = launcher_of(host);
    char program[PATH_MAX];
    int rc = paths_program("anytest", program, err);

    *launch = (struct launch){ 0 };
    if (!rc && host->launcher == LAUNCHER_PERFTEST)
        rc = prefix_perftest(site, host, launch, err);
    else if (!rc && type->prefix)
        rc = type->prefix(site, host, launch, err);
    if (rc)
        return rc;
    launch_add(launch, "%s", program);
    launch_add(launch, "host");
    return launch->overflowed ? error_set(err, -E2BIG, "the launcher's command is too long") : 0;
}
