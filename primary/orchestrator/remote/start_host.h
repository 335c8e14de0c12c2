/* The command that starts `anytest host` on each kind of host. */
#pragma once

#include "common/config/config.h"
#include "primary/orchestrator/system/scratch.h"
#include "primary/orchestrator/system/words.h"

struct launch_site {
    const struct config *config;
    const char *folder;
    struct scratch *lab; /* made by the first launcher that needs it */
};

struct launcher_type {
    const char *name;
    const char *patience; /* what to tell a user who waits for it, or NULL */
    unsigned start_s;     /* how long that may take at worst */
    bool shares_machine;  /* its runtime files and hugepages are this machine's */
    int (*prefix)(const struct launch_site *site, const struct host_conf *host,
                  struct launch *launch, struct error *err);
};

const struct launcher_type *launcher_of(const struct host_conf *host);

/*
 * The command that runs `anytest host` on the host. One that is reached by ssh or srun must have
 * been given this build by distribute(). For a host that runs perftest, it runs beside the tester.
 */
int launcher_command(const struct launch_site *site, const struct host_conf *host,
                     struct launch *launch, struct error *err);
