/* anytest doctor --write-testbed: surveys the hosts that the user names, and writes the draft. */
#pragma once

#include "primary/orchestrator/cli/options.h"

/* Returns an exit status. */
int doctor_draft_run(const struct options *options, struct error *err);
