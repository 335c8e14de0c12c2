/* Sees that every host that is reached by ssh or srun has this build, side by side. */
#pragma once

#include "common/config/config.h"

/*
 * With `problems` NULL, the first host that fails ends it, and is named. Otherwise all are tried,
 * each that fails gets its entry there, and only an interruption or a fault here fails the call.
 */
int deploy(const struct testbed *testbed, struct error *problems, struct error *err);
