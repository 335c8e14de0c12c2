#include "common/shm/eal.h"

#include <errno.h>
#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>

#define ARGUMENTS_MAX (32 + 2 * HOST_PORTS_MAX)
#define DEVICES_FILE "%s/devices"

uint32_t eal_lcore(enum stage_kind kind, uint32_t lane)
{
    return (uint32_t)kind * LANES_MAX + lane;
}

static FILE *open_devices(const struct runtime *runtime, const char *mode)
{
    char path[sizeof(runtime->dir) + sizeof(DEVICES_FILE)];

    snprintf(path, sizeof(path), DEVICES_FILE, runtime->dir);
    return fopen(path, mode);
}

int eal_allow(const struct runtime *runtime, const struct eal_devices *devices, struct error *err)
{
    FILE *file = open_devices(runtime, "we");

    for (uint32_t i = 0; file && i < devices->count; i++)
        fprintf(file, "%s\n", devices->names[i]);
    if (!file || fclose(file))
        return error_set(err, -EIO, "cannot write to %s: %s", runtime->dir, strerror(errno));
    return 0;
}

static void read_devices(const struct runtime *runtime, struct eal_devices *devices)
{
    FILE *file = open_devices(runtime, "re");

    devices->count = 0;
    if (!file)
        return;
    while (devices->count < HOST_PORTS_MAX &&
           fgets(devices->names[devices->count], sizeof(*devices->names), file)) {
        char *name = devices->names[devices->count++];

        name[strcspn(name, "\n")] = '\0';
    }
    fclose(file);
}

/* EAL would open every sub-function of a BlueField, whatever it is told of PCI. */
static bool has_sub_functions(void)
{
    glob_t found;

    if (glob("/sys/bus/auxiliary/devices/mlx5_core.sf.*", GLOB_NOSORT, NULL, &found))
        return false;
    globfree(&found);
    return true;
}

/* Returns how many arguments it added. */
static int add_devices(const struct eal_devices *devices, const char **argv)
{
    int argc = 0;

    if (!devices->count)
        argv[argc++] = "--no-pci";
    for (uint32_t i = 0; i < devices->count; i++) {
        argv[argc++] = "-a";
        argv[argc++] = devices->names[i];
    }
    if (has_sub_functions()) {
        argv[argc++] = "-a";
        argv[argc++] = "auxiliary:";
    }
    return argc;
}

int eal_start(const struct runtime *runtime, uint32_t lcore, const char *const *extra,
              struct error *err)
{
    char lcores[32];
    const char *argv[ARGUMENTS_MAX] = {
        "anytest", "--lcores", lcores, "--file-prefix", runtime->prefix, "--log-level", "*:warning",
    };
    int argc = 0;
    struct eal_devices devices;
    cpu_set_t allowed;

    /* EAL pins the thread to the CPU named here; the process's own choice is put back below. */
    if (sched_getaffinity(0, sizeof(allowed), &allowed))
        return error_set(err, -errno, "cannot read the CPU affinity: %s", strerror(errno));
    snprintf(lcores, sizeof(lcores), "%u@%d", lcore, sched_getcpu());
    while (argv[argc])
        argc++;
    read_devices(runtime, &devices);
    argc += add_devices(&devices, argv + argc);
    while (*extra && argc < ARGUMENTS_MAX - 1)
        argv[argc++] = *extra++;
    setenv("RUNTIME_DIRECTORY", runtime->base, 1);
    rte_openlog_stream(stderr);
    rte_log_set_global_level(RTE_LOG_WARNING);
    if (rte_eal_init(argc, (char **)argv) < 0)
        return error_set(err, rte_errno ? -rte_errno : -EIO, "DPDK did not start: %s",
                         rte_errno ? rte_strerror(rte_errno) : "its own message is above");
    sched_setaffinity(0, sizeof(allowed), &allowed);
    return 0;
}

/* The logger has its rings, and so can bear to share its core. */
static bool is_polled_on(const struct control *control, int32_t core)
{
    for (const struct slot *slot = control->slots; slot < control->slots + control->slot_count;
         slot++)
        if (slot->kind != STAGE_LOGGER && (slot->core == core || slot->send_core == core))
            return true;
    return false;
}

int eal_pin(const struct control *control, int32_t core, struct error *err)
{
    cpu_set_t cores;

    if (!control->core_count)
        return 0;
    CPU_ZERO(&cores);
    for (uint32_t i = 0; i < control->core_count; i++)
        if (core < 0 ? !is_polled_on(control, (int32_t)control->cores[i])
                     : control->cores[i] == (uint32_t)core)
            CPU_SET(control->cores[i], &cores);
    if (sched_setaffinity(0, sizeof(cores), &cores))
        return error_set(err, -EINVAL, "cannot run on core %d; correct the host's `cores`",
                         core < 0 ? (int)control->cores[0] : core);
    return 0;
}
