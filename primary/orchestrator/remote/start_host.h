/* Starts `anytest host` on each kind of host: here, in the lab, by ssh, or by Slurm's srun. */
#pragma once

#include "common/config/config.h"
#include "primary/orchestrator/system/scratch.h"

/* What the hosts of one run share. */
struct launch_site {
    const struct config *config;
    const char *folder;
    struct scratch *lab; /* made by the first launcher that needs it */
};

struct launcher_type {
    const char *name;
    unsigned start_s;        /* how long a start may take at worst */
    bool shares_machine;     /* its runtime files and hugepages are this machine's */
    const char *lab_verb;    /* of scripts/lab, if that starts it */
    const char *wait_notice; /* what to tell a user who waits for it, or NULL */
};

const struct launcher_type *launcher_of(const struct host_conf *host);

/*
 * `fds` become its standard input, output and error. A host that is reached by ssh or srun must
 * have been given this build by deploy(). For a host that runs perftest, it runs beside the tester.
 */
int start_host(const struct launch_site *site, const struct host_conf *host, const int fds[3],
               struct process *process, struct error *err);
