/* What a diagnosis's twin proves: which departure causes a symptom, and what mending it gives. */
#pragma once

#include "analyzer/verdict/run_facts.h"

/* The only attempt that ended the check's symptom, unless it undoes an accepted choice; or NULL. */
const struct twin_attempt *proof_sole_cause(const struct result *result,
                                            const struct twin_check *check, struct finding *known);

/* Whether the change mends one of these findings. */
bool proof_is_found(struct finding *findings, const struct twin_change *change);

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
