/* The points of a sweep that have one team each, kept to be compared like a trial's teams. */
#pragma once

#include "analyzer/core/result.h"
#include "analyzer/measures/host/team.h"

/* All zero is empty. It holds the sweep's first points, without a gap. */
struct points {
    struct teams teams; /* only the list and its count */
    struct plan_group *groups;
};

/* Copies a trial's settled team, if that is the sweep's next point. Returns 0 or -ENOMEM. */
int points_add(struct points *points, const struct teams *teams);
void points_judge(const struct points *points, struct result *result);
void points_close(struct points *points);
