/* The memory that a host's pipeline takes. */
#pragma once

#include "common/config/testbed.h"

uint64_t pipeline_memory_bytes(const struct testbed *testbed, const struct host_conf *host);

/* The part of that which holds one port's frames and queues. */
uint64_t pipeline_memory_port_bytes(const struct testbed *testbed, const struct port_conf *port);
