/* Answers `anytest stats`, `anytest watch` and DPDK's telemetry, from threads that only look. */
#pragma once

#include <jansson.h>

#include "primary/primary.h"

/* Once the ports are open; monitor_close() is due before they close. */
int monitor_open(struct primary *primary, struct error *err);
void monitor_close(struct primary *primary);

/* From the primary's thread: before it compiles a plan, and once that trial's start is set. */
void monitor_expect_trial(struct primary *primary, const struct config *config);
void monitor_show_trial(struct primary *primary);

/* From any thread: the answer to `stats`, or NULL once the monitor has closed. */
json_t *monitor_read_stats(void);
