/* Answers `anytest stats`, `anytest watch` and DPDK's telemetry, from threads that only look. */
#pragma once

#include <jansson.h>

#include "common/config/config.h"
#include "common/shm/stage.h"

struct monitor;

/* Once the ports are open; monitor_close() is due before they close. */
int monitor_open(const struct control *control, const struct host_conf *host,
                 const struct runtime *runtime, struct monitor **monitor, struct error *err);
void monitor_close(struct monitor *monitor);

/* From the primary's thread: before it compiles a plan, and once that trial's start is set. */
void monitor_expect_trial(struct monitor *monitor, const struct config *config);
void monitor_show_trial(struct monitor *monitor, uint64_t counted_at_load[][COUNTER_COUNT]);

/* From any thread: the answer to `stats`, or NULL unless a monitor is open. */
json_t *monitor_read_stats(void);
