/* Whether a trial's records will fit on the disk. */
#pragma once

#include "common/config/config.h"

/* -ENOSPC, with the remedy. `folder` need not exist yet; NULL is the working directory. */
int disk_check(const struct config *config, const char *folder, struct error *err);
