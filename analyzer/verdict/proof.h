/* What a diagnosis's twin proves: which departure causes a symptom, and what mending it gives. */
#pragma once

#include "analyzer/verdict/run_facts.h"

/* Adds a finding for each sole cause of a symptom that is not among the `known` findings. */
void proof_blame(struct result *result, struct finding *known);

/* The twin's check of the symptom, or NULL. */
const struct twin_check *proof_check(const struct result *result, const struct symptom *symptom);

/* The attempt in which this finding, alone or with another, ended the symptom; or NULL. */
const struct twin_attempt *proof_cure(const struct result *result, const struct finding *finding,
                                      const struct symptom *symptom);

/* Whether the symptom stayed when this finding was mended in the twin. */
bool proof_refutes(const struct result *result, const struct finding *finding,
                   const struct symptom *symptom);

/* Why the twin names no cause of a symptom, as a clause; NULL if there is no twin. */
const char *proof_obstacle(const struct result *result, const struct symptom *symptom);

/* "rp.first_cut = 0.5 and np.cnp_interval = 4us" */
const char *proof_changes_text(struct twin_change *changes);

/* What the attempt changes of this finding's devices, or NULL. */
const struct twin_change *proof_change(const struct twin_attempt *attempt,
                                       const struct finding *finding);
