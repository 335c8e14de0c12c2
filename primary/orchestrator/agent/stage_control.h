/*
 * Stopping and starting one stage at the user's word. Where an `anytest host` supervises the
 * pipeline, it is told to leave the stage alone, or to start it. Each returns once that is done.
 */
#pragma once

#include "common/util/runtime.h"

/* Neither minds finding the stage as it is wanted. */
int stage_control_stop(const struct runtime *runtime, const char *stage, struct error *err);
int stage_control_start(const struct runtime *runtime, const char *stage, struct error *err);
