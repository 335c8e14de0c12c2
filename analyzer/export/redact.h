/* Puts aliases in place of a site's names and addresses. */
#pragma once

#include "analyzer/export/aliases.h"
#include "common/config/config.h"
#include "common/trace/meta.h"

/* Learns the names of every trial's testbed, and of the users who made and export the trace. */
int redact_learn(struct aliases *aliases, const char *trace_path, const struct trace_meta *meta,
                 struct error *err);

int redact_meta(struct aliases *aliases, struct trace_meta *meta, struct error *err);
void redact_config(struct aliases *aliases, struct config *config);

/*
 * `frame` has room for PCAPNG_FRAME_MAX bytes. False for one that cannot be made safe: all but
 * pauses, and RoCE between known addresses.
 */
bool redact_frame(struct aliases *aliases, uint8_t *frame, uint32_t captured_bytes,
                  uint32_t frame_bytes);
