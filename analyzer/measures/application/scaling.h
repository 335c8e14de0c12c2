/* Whether a process gains by the threads that it adds. A thread is a worker while it posts. */
#pragma once

#include "analyzer/core/result.h"
#include "analyzer/measures/host/layer.h"
#include "analyzer/source/calls/calls.h"

struct scaling;

/* NULL for a process with one worker, which all below accept. */
struct scaling *scaling_open(const struct call_part *part);

void scaling_post(struct scaling *scaling, const struct record *post);

/* Adds to the time of LAYER_QUEUE or LAYER_COMPLETION. */
void scaling_spend(struct scaling *scaling, enum layer_name layer, uint64_t ns);

/* Writes any finding, and frees it. Returns a clause if the gain stops, or NULL. */
const char *scaling_close(struct scaling *scaling, struct result *result);
