/* What the kernel says of a network interface. Only interface_change() needs a privilege. */
#pragma once

#include "common/machine/sysfs.h"

/* -1: there is no such interface. */
int64_t interface_mtu(const char *name);

bool interface_is_up(const char *name);

/* {mtu, up, promisc, allmulticast}, as they were set; NULL if there is no such interface. */
json_t *interface_settings(const char *name);

/* Sets one of those, which takes CAP_NET_ADMIN. Returns 0 or a negative errno. */
int interface_change(const char *name, const char *key, const json_t *value);

/* Its index and MAC, which tell it from a later one of the same name. */
struct sysfs_text interface_identity(const char *name);

/* What changes when somebody gives it an address, stacks another on it, or sets it down and up. */
json_t *interface_uses(const char *name);

/* 0: untagged. */
uint32_t interface_vlan(const char *name);

/* Adds "driver", "driver_version" and "firmware", as `ethtool -i` has them, where they lack. */
void interface_add_versions(const char *name, json_t *versions);

/* {name: count}, of some rows of `ethtool -S`. */
json_t *interface_counters(const char *name, bool (*wanted)(const char *row));

/* The rows that concern flow control. */
json_t *interface_pause_counters(const char *name);
