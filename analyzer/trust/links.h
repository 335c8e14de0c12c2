/* What the hosts said of their ports' links in a trial. */
#pragma once

#include "analyzer/core/result.h"

/* A host's account of the link change that made the trial void, or NULL. */
const json_t *links_faulted_host(const struct source_trial *trial);

/* The changes of all hosts in order of time, each with its `host`; an empty array if none. */
json_t *links_changes(const struct source_trial *trial);

/* Whether any host lists a change. */
bool links_changed(const struct source_trial *trial);

/* An array in result.json's "ports", which this makes if need be. */
json_t *links_rows(struct result *result, const char *key);

/* Adds the trial's changes and the counters of its ports to the result, even if it is void. */
void links_report(struct result *result, const struct source_trial *trial);

/* Leaves the run undecided, for a measure that would take what a path lost for the device's doing.
 */
void links_withhold(struct result *result, const char *measure);
