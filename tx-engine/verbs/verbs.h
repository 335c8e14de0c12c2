/* The stage that drives the NICs under test: real ones through libibverbs, or the model's. */
#pragma once

#include "common/shm/stage.h"

extern const struct stage_ops verbs_stage;
