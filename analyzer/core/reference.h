/* A measurement against a reference, within a tolerance that is a share of that reference. */
#pragma once

#include "common/result/measurement.h"

/* No share of 0 is a band: a delay that should be none may be as long as a few packets take. */
#define REFERENCE_NO_DELAY_NS 2000

/* 1 or -1 if it departs upwards or downwards, else 0. */
int reference_side(const struct measurement *measurement, struct value reference, double tolerance);

/* Whether it excludes a departure. An interval across the tolerance's edge does not. */
bool reference_within(const struct measurement *measurement, struct value reference,
                      double tolerance);
