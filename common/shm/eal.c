#include "common/shm/eal.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>

#define ARGUMENTS_MAX 32

uint32_t eal_lcore(enum stage_kind kind, uint32_t lane)
{
    return (uint32_t)kind * LANES_MAX + lane;
}

int eal_start(const struct runtime *runtime, uint32_t lcore, const char *const *extra,
              struct error *err)
{
    char lcores[32];
    const char *argv[ARGUMENTS_MAX] = {
        "anytest",       "--lcores", lcores,        "--file-prefix",
        runtime->prefix, "--no-pci", "--log-level", "*:warning",
    };
    int argc = 0;
    cpu_set_t allowed;

    /* EAL pins the thread to the CPU named here; the process's own choice is put back below. */
    if (sched_getaffinity(0, sizeof(allowed), &allowed))
        return error_set(err, -errno, "cannot read the CPU affinity: %s", strerror(errno));
    snprintf(lcores, sizeof(lcores), "%u@%d", lcore, sched_getcpu());
    while (argv[argc])
        argc++;
    while (*extra && argc < ARGUMENTS_MAX - 1)
        argv[argc++] = *extra++;
    rte_openlog_stream(stderr);
    rte_log_set_global_level(RTE_LOG_WARNING);
    if (rte_eal_init(argc, (char **)argv) < 0)
        return error_set(err, rte_errno ? -rte_errno : -EIO, "DPDK did not start: %s",
                         rte_errno ? rte_strerror(rte_errno) : "its own message is above");
    sched_setaffinity(0, sizeof(allowed), &allowed);
    return 0;
}

int eal_pin(const struct control *control, int32_t core, struct error *err)
{
    cpu_set_t cores;

    if (!control->core_count)
        return 0;
    CPU_ZERO(&cores);
    for (uint32_t i = 0; i < control->core_count; i++)
        if (core < 0 || control->cores[i] == (uint32_t)core)
            CPU_SET(control->cores[i], &cores);
    if (sched_setaffinity(0, sizeof(cores), &cores))
        return error_set(err, -EINVAL, "cannot run on core %d; correct the host's `cores`",
                         core < 0 ? (int)control->cores[0] : core);
    return 0;
}
