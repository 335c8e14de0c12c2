/* The snapshots of ports and NICs, for a vendor's bundle. */
#pragma once

#include <stdio.h>

#include "common/trace/meta.h"

/* A row for each version, setting and counter of each trial, before and after. */
void nics_write_csv(const struct trace_meta *meta, FILE *out);
