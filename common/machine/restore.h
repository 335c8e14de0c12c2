/*
 * Leaves a host's interfaces as they were found. What changes while DPDK's driver opens or closes
 * the ports is taken for the driver's doing, and put back. What changes in between is somebody
 * else's, and stays. A file beside the pipeline's folder lets another process finish after a crash.
 *
 * Each function appends to `said` a sentence for the user about each change.
 */
#pragma once

#include <jansson.h>

#include "common/config/testbed.h"
#include "common/util/runtime.h"

#define RESTORE_NOTICE "notice: " /* begins such a sentence in the primary's output */

struct restore;

/* Before EAL probes the ports. A close is due even after a failure. */
int restore_open(const struct runtime *runtime, const struct testbed *testbed,
                 const struct host_conf *host, struct restore **restore, struct error *err);

/* Whether one of the interfaces was down, so that its link may take seconds to come. */
bool restore_found_one_down(const struct restore *restore);

/* Puts everything back, except that an interface stays up for the run. */
void restore_ports_opened(struct restore *restore, json_t *said);

/* These two go around the closing of the ports. Both take NULL. */
void restore_ports_closing(struct restore *restore, json_t *said);
void restore_close(struct restore *restore, json_t *said);

/*
 * Finishes for every dead primary of this user and network namespace. `just_died` is for a caller
 * that has just seen its primary end, so that nobody has had the time to change anything since.
 */
void restore_after_crashes(const struct runtime *runtime, bool just_died, json_t *said);
