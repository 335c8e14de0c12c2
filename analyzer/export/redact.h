/* Puts aliases in place of a site's names and addresses. */
#pragma once

#include "analyzer/export/aliases.h"
#include "common/config/config.h"

#define TESTBED_ALIAS "redacted"

void redact_config(struct aliases *aliases, struct config *config);

/* Only "host.GROUP.FIGURE" holds a name. Any other word of a key stays, even if a NIC has it. */
const char *redact_key(struct aliases *aliases, const char *key);

/*
 * `frame` has room for PCAPNG_FRAME_MAX bytes. False for one that cannot be made safe: all but
 * pauses, and RoCE between known addresses.
 */
bool redact_frame(struct aliases *aliases, uint8_t *frame, uint32_t captured_bytes,
                  uint32_t frame_bytes);
