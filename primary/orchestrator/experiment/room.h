/* Whether a trial's records will fit on the disk. */
#pragma once

#include "common/config/config.h"
#include "common/plan/plan.h"

/* What the streams will take if the flows send what they are asked to. */
double room_needed_bytes(const struct plan *plan, const struct testbed *testbed);

/* -ENOSPC, with the remedy. `folder` need not exist yet; NULL is the working directory. */
int room_check(const struct config *config, const char *folder, struct error *err);
