/*
 * A sweep's table and charts. Its axes come from sweep.json and not from the trace, since they may
 * be the model's settings. They label what has been judged already, and decide nothing.
 */
#pragma once

#include "analyzer/verdict/run_facts.h"

/* Its points are the run's trials. */
struct sweep {
    struct sweep_axis *axes;
    struct measurement *columns; /* for their keys, units and help */
};

void sweep_conclude(struct result *result);

/* From 1. */
static inline uint32_t sweep_point(const struct trial_result *trial)
{
    return trial->tags.point.value + 1;
}

const struct axis_value *sweep_setting(const struct sweep_axis *axis,
                                       const struct trial_result *trial);

/* What went wrong at that point, or "". */
const char *sweep_remark(const struct trial_result *trial);
