/* One line of `anytest watch --json`, which is also all that the screen shows. */
#pragma once

#include "analyzer/source/live/live.h"

/* `result` is the slice's analysis; `stats` and `earlier` are the primary's, `span_ns` apart. */
json_t *view_make(const struct slice *slice, const json_t *result, const json_t *stats,
                  const json_t *earlier, uint64_t span_ns);
