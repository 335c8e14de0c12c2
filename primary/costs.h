/* What a trial cost each stage: CPU time, memory and its longest stall. */
#pragma once

#include <jansson.h>

#include "primary/primary.h"

/* Just before the order to run. */
void costs_begin(struct primary *primary);

/* Once it is drained: adds to the trial's host object and to its stages, one for each slot. */
void costs_report(struct primary *primary, json_t *host, json_t *stages);
