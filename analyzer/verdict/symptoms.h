/* The symptoms of a diagnosis: which were named or seen, and what explains them. */
#pragma once

#include "analyzer/core/result.h"

/* Whether the key is in scope: it can cause the symptom that was named, or none was. */
bool symptoms_allow(const json_t *root, const char *key);

/* Whether the key can cause a symptom that was named or seen. */
bool symptoms_may_follow_from(const json_t *root, const char *key);

/* The names of the symptoms that the finding can explain. */
json_t *symptoms_explained(const json_t *root, const json_t *finding);

/* The parameter whose harmful value is the usual cause of the named symptom, if that appeared. */
const char *symptoms_usual_cause(const json_t *root);

/*
 * After the findings and the coverage. Reports a symptom that nothing explains as harm, and one
 * that was named and did not appear as undecided. Returns a clause on one that a declared choice
 * explains, or NULL.
 */
json_t *symptoms_conclude(struct result *result);
