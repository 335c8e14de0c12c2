/* What the first steps after a cut say of the controller, with no fit. */
#pragma once

#include "analyzer/measures/rp/plateau.h"

/* Counts of QPs, by how they stepped back up after a lone cut. */
struct step_tally {
    size_t halving, not_halving;
    double odd_share; /* of the way back, in the latest step that did not halve it */
};

/* `cut` follows the plateau that it was cut from. Those from `end` on are left out. */
void steps_tally(struct step_tally *tally, const struct plateau *cut, const struct plateau *end);

/* Names the controller if most QPs did not halve the distance, and returns whether so. */
bool steps_name_other(const struct step_tally *tally, const char *device, struct result *result);

enum target_fate {
    TARGET_UNCLEAR,
    TARGET_KEPT,    /* at the top */
    TARGET_LOWERED, /* by a step that fell between two cuts */
    TARGET_CLAMPED, /* to the rate before the last cut */
};

/* After a train has taken the rate from `top` to `bottom`, the first step shows the target. */
enum target_fate steps_target(const struct plateaus *plateaus, const struct plateau *top,
                              const struct plateau *bottom);
