/* The metadata's part of a file. Private to this folder. */
#pragma once

#include "common/trace/hdf.h"
#include "common/trace/meta.h"

/* All but /streams. */
bool trace_meta_put(hid_t file, const struct trace_meta *meta);
