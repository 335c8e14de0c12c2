/* The counters of `anytest stats`, as commands of DPDK's telemetry. */
#pragma once

void telemetry_register(void);
