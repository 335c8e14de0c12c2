/* Which NUMA nodes a host's hugepages come from. */
#pragma once

#include "common/config/testbed.h"

#define NUMA_NODES_MAX 8 /* as many as every build of DPDK knows */
#define NUMA_OPTION_MAX 128

/*
 * DPDK's option that reserves the pipeline's memory: each PCI port's part on the port's node, and
 * the rest on `own_node`, where DPDK puts what has no node of its own. What a node has no free
 * pages for goes to the others. Returns `option`.
 */
const char *numa_memory_option(const struct testbed *testbed, const struct host_conf *host,
                               uint64_t page_bytes, unsigned own_node,
                               char option[NUMA_OPTION_MAX]);
