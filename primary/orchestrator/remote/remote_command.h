/*
 * Commands for hosts that are reached by ssh or srun. What runs there is a fixed script, to which
 * the testbed's names and paths are only ever arguments.
 */
#pragma once

#include "common/config/testbed.h"
#include "primary/orchestrator/remote/payload.h"
#include "primary/orchestrator/system/words.h"

/* Exit statuses of those scripts. */
#define REACH_NO_FOLDER 96
#define REACH_NO_PROGRAMS 97
#define REACH_NO_RSYNC 98

struct reach {
    const struct launch_conf *conf;
    const struct host_conf *host;
    const struct payload *payload;
};

/* How long ssh or srun may take to get there. */
uint64_t reach_timeout_ns(const struct launch_conf *conf, const struct host_conf *host);

/* Runs this build's `anytest WORDS` in the host's launch.dir. The words end with NULL. */
int reach_anytest(const struct reach *reach, const char *const *words, struct launch *launch,
                  struct error *err);

/* The rsync that copies the payload there. */
int reach_copy(const struct reach *reach, struct launch *launch, struct error *err);
