/* The machine's hugetlbfs mounts, and DPDK's files in them. Needs no DPDK. */
#pragma once

#include <limits.h>

#include "common/util/base.h"
#include "common/util/error.h"

/* Finds the user's own folder on a mount with `bytes` free; the error says what is missing. */
int hugepages_find(uint64_t bytes, char folder[PATH_MAX], struct error *err);

/* The size of the pages in that folder. */
uint64_t hugepages_page_bytes(const char *folder);

/* Removes the user's files of that --file-prefix from every mount. */
void hugepages_remove(const char *prefix);
