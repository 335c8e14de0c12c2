#include "common/shm/eal.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>

#include "common/util/publish.h"

#define ARGUMENTS_MAX (32 + 2 * HOST_PORTS_MAX)

uint32_t eal_lcore(enum stage_kind kind, uint32_t lane)
{
    return (uint32_t)kind * LANES_MAX + lane;
}

int eal_allow(const struct runtime *runtime, const char *devices, struct error *err)
{
    g_autofree char *path = g_build_filename(runtime->dir, "devices", NULL);

    return publish_text(path, devices, err);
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

/* What eal_allow() has listed. */
static char **read_devices(const struct runtime *runtime)
{
    g_autofree char *path = g_build_filename(runtime->dir, "devices", NULL);
    g_autofree char *devices = NULL;

    g_file_get_contents(path, &devices, NULL, NULL);
    return g_strsplit(devices ? g_strchomp(devices) : "", "\n", HOST_PORTS_MAX);
}

/* Each start tries the locks of the folder's files, which fails another that is making its own. */
static int init_alone(const struct runtime *runtime, int argc, const char **argv)
{
    g_autofree char *path = g_build_filename(runtime->dir, "start.lock", NULL);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600), rc;

    if (fd >= 0)
        flock(fd, LOCK_EX);
    rc = rte_eal_init(argc, (char **)argv);
    if (fd >= 0)
        close(fd);
    return rc;
}

int eal_start(const struct runtime *runtime, uint32_t lcore, const char *const *extra,
              struct error *err)
{
    char lcores[32];
    const char *argv[ARGUMENTS_MAX] = {
        "anytest", "--lcores", lcores, "--file-prefix", runtime->prefix, "--log-level", "*:warning",
    };
    int argc = 0;
    g_auto(GStrv) devices = read_devices(runtime);
    cpu_set_t allowed;

    /* EAL pins the thread to the CPU named here; the process's own choice is put back below. */
    if (sched_getaffinity(0, sizeof(allowed), &allowed))
        return error_set(err, -errno, "cannot read the CPU affinity: %s", strerror(errno));
    snprintf(lcores, sizeof(lcores), "%u@%d", lcore, sched_getcpu());
    while (argv[argc])
        argc++;
    if (!*devices)
        argv[argc++] = "--no-pci";
    for (char **device = devices; *device; device++) {
        argv[argc++] = "-a";
        argv[argc++] = *device;
    }
    if (has_sub_functions()) {
        argv[argc++] = "-a";
        argv[argc++] = "auxiliary:";
    }
    while (*extra && argc < ARGUMENTS_MAX - 1)
        argv[argc++] = *extra++;
    setenv("RUNTIME_DIRECTORY", runtime->base, 1);
    rte_openlog_stream(stderr);
    rte_log_set_global_level(RTE_LOG_WARNING);
    if (init_alone(runtime, argc, argv) < 0)
        return error_set(err, rte_errno ? -rte_errno : -EIO, "DPDK did not start: %s",
                         rte_errno ? rte_strerror(rte_errno) : "its own message is above");
    sched_setaffinity(0, sizeof(allowed), &allowed);
    return 0;
}
