/* The machine's hugetlbfs mounts, and DPDK's files in them. Needs no DPDK. */
#pragma once

#include <limits.h>

#include "common/util/base.h"
#include "common/util/error.h"

/* Finds a writable mount with `bytes` free; the error says what is missing. */
int hugepages_find(uint64_t bytes, char mount[PATH_MAX], struct error *err);

/* Removes the files of that --file-prefix from every mount. */
void hugepages_remove(const char *prefix);
