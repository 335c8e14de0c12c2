/* Sees that every host that is reached by ssh or srun has this build, side by side. */
#pragma once

#include "primary/orchestrator/remote/start_host.h"

/*
 * With `problems` NULL, the first host that fails ends it, and is named. Otherwise all are tried,
 * each has its entry there, "" if all is well, and only an interruption or a fault here fails.
 */
int distribute(const struct launch_site *site, struct error *problems, struct error *err);
