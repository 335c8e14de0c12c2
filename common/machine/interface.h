/* What the kernel says of a network interface. Asking changes nothing, and needs no privilege. */
#pragma once

#include "common/machine/sysfs.h"

/* -1: there is no such interface. */
int64_t interface_mtu(const char *name);

bool interface_is_up(const char *name);

/* 0: untagged. */
uint32_t interface_vlan(const char *name);

/* Adds "driver", "driver_version" and "firmware", as `ethtool -i` has them, where they lack. */
void interface_add_versions(const char *name, json_t *versions);

/* {name: count}, of some rows of `ethtool -S`. */
json_t *interface_counters(const char *name, bool (*wanted)(const char *row));

/* The rows that concern flow control. */
json_t *interface_pause_counters(const char *name);
