/* What each device parameter means to an operator: how to say it, and what to do about it. */
#pragma once

#include "analyzer/base/text.h"

/* What the device does, given the key's entry: "waits 16 us between CNPs". */
struct phrase parameter_clause(const char *key, const json_t *entry);

const char *parameter_next_step(const char *key);

/* The value that cannot hurt, for the few keys where any other does; else NULL. */
json_t *parameter_harmless(const char *key, uint64_t link_bps);
