/* The symptoms of a diagnosis: which were named or seen, and what explains them. */
#pragma once

#include "analyzer/verdict/run_facts.h"

/* If a value that is as declared is sure to cause the symptom, the harmless one; else VALUE_NONE.
 */
struct value symptom_cure(const struct symptom *symptom, const struct measurement *m,
                          const struct trial_result *trial);

bool symptom_appeared(const struct result *result, const struct symptom *symptom);

/* It appeared, and no declared choice is sure to cause it. */
bool symptom_needs_cause(const struct result *result, const struct symptom *symptom);

/* Whether the parameter can cause a symptom that was named or seen, or that the limits may hide. */
bool symptoms_may_follow_from(const struct result *result, const struct parameter *parameter);

/* A bit for each symptom that the finding can explain. */
unsigned symptoms_explained(const struct result *result, const struct finding *finding);

/*
 * After the findings and the coverage. Reports a symptom that nothing explains as harm, and one
 * that was named and did not appear as undecided. Returns a clause on one that a declared choice
 * explains, or NULL.
 */
const char *symptoms_conclude(struct result *result);
