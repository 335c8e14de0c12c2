/* --dry-run: what an operator wants to know before traffic goes onto a network. */
#pragma once

#include "common/config/config.h"
#include "common/plan/plan.h"

void dry_run_print(FILE *out, const struct config *config, const struct plan *plan);
