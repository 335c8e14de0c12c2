/* How a sender regains its rate once CNPs stop. */
#pragma once

#include "analyzer/measures/rp/plateau.h"
#include "analyzer/measures/rp/sender.h"

/* What times the steps. A value is NAN where it did not show. */
struct step_clocks {
    struct estimate period_ns;
    struct estimate reset_bits; /* INFINITY: no step came from bytes, up to `low` */
};

/*
 * Reads the steps from the QP's first train of CNPs, which ends with `cnp`, back up to its earlier
 * rate. Reports rp.increase_period and rp.byte_reset; returns 0 or -ENOMEM.
 */
int staircase_report(const struct timeline *timeline, size_t cnp, struct step_clocks *clocks,
                     struct result *result);

/* Reads the climb after the QP's last CNP, and reports rp.ai_rate and rp.hai_rate. */
void ramp_report(const struct timeline *timeline, const struct step_clocks *clocks,
                 struct result *result);
