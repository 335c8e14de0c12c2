#include "primary/orchestrator/experiment/launcher.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>

#include "common/util/paths.h"

__attribute__((format(printf, 2, 3))) static void add(struct launch *launch, const char *format,
                                                      ...)
{
    size_t room = sizeof(launch->text) - launch->used;
    char *word = launch->text + launch->used;
    va_list args;

    va_start(args, format);
    size_t length = (size_t)vsnprintf(word, room, format, args);

    va_end(args);
    if (length >= room || launch->count + 1 == LAUNCH_WORDS_MAX) {
        launch->overflowed = true;
        return;
    }
    launch->argv[launch->count++] = word;
    launch->used += length + 1;
}

static void add_number(struct launch *launch, const char *flag, uint64_t value)
{
    add(launch, "%s", flag);
    add(launch, "%" PRIu64, value);
}

static int add_lab_script(const struct launch_site *site, const char *verb, struct launch *launch,
                          struct error *err)
{
    char script[PATH_MAX];
    int rc = paths_shipped("scripts/lab", script, err);

    if (!rc && !site->lab->path[0])
        rc = scratch_create(site->lab, err);
    if (rc)
        return rc;
    add(launch, "%s", script);
    add(launch, "%s", verb);
    add(launch, "%s", site->lab->path);
    return 0;
}

static int prefix_lab(const struct launch_site *site, struct launch *launch, struct error *err)
{
    int rc = add_lab_script(site, "enter", launch, err);

    add(launch, "--");
    return rc;
}

static int prefix_guest(const struct launch_site *site, struct launch *launch, struct error *err)
{
    const struct lab_conf *lab = &site->config->lab;
    uint32_t vlan = site->config->testbed.link.vlan;
    int rc = add_lab_script(site, "guest", launch, err);

    add(launch, "--share");
    add(launch, "%s", site->folder);
    add_number(launch, "--rate", lab->rate_bps);
    add_number(launch, "--buffer", lab->buffer_bytes);
    add_number(launch, "--red-min", lab->red_min_bytes);
    add_number(launch, "--red-max", lab->red_max_bytes);
    add(launch, "--red-probability");
    add(launch, "%.6f", lab->red_probability);
    add(launch, "--quanta");
    add(launch, "%u,%u", lab->quanta[0], lab->quanta[1]);
    if (vlan)
        add_number(launch, "--vlan", vlan);
    add(launch, "--");
    return rc;
}

static const struct launcher_type types[] = {
    [LAUNCHER_LOCAL] = { .name = "local", .start_s = 300, .shares_machine = true },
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

int launcher_command(const struct launch_site *site, const struct host_conf *host,
                     struct launch *launch, struct error *err)
{
    const struct launcher_type *type = launcher_of(host);
    char program[PATH_MAX];
    int rc = paths_program("anytest", program, err);

    *launch = (struct launch){ 0 };
    if (!rc && type->prefix)
        rc = type->prefix(site, launch, err);
    if (rc)
        return rc;
    add(launch, "%s", program);
    add(launch, "host");
    return launch->overflowed ? error_set(err, -E2BIG, "the launcher's command is too long") : 0;
}
