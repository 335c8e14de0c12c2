/* What the kernel says of a network interface. Only interface_change() needs a privilege. */
#pragma once

#include <linux/ethtool.h>

#include "common/machine/sysfs.h"

/* -1: there is no such interface. */
int64_t interface_mtu(const char *name);

bool interface_is_up(const char *name);

/* What a driver may change. All but the MTU are 0 or 1. */
enum interface_setting {
    INTERFACE_MTU,
    INTERFACE_UP,
    INTERFACE_PROMISC,
    INTERFACE_ALLMULTICAST,
    INTERFACE_SETTINGS
};

/* As they were set; false if there is no such interface. */
bool interface_settings(const char *name, int values[INTERFACE_SETTINGS]);

/* Takes CAP_NET_ADMIN. Returns 0 or a negative errno. */
int interface_change(const char *name, enum interface_setting setting, int value);

/* A digest of its index and MAC, which tells it from a later one of the same name. */
uint32_t interface_identity(const char *name);

/* A digest that changes when somebody gives it an address, stacks another on it, or flaps it. */
uint32_t interface_uses(const char *name);

/* 0: untagged. */
uint32_t interface_vlan(const char *name);

/* What `ethtool -i` shows; empty if the driver does not answer. */
struct ethtool_drvinfo interface_driver(const char *name);

/* The counts of these rows of `ethtool -S`; -1 where there is no such row. */
void interface_counts(const char *name, const char *const *rows, size_t count, int64_t *counts);

/* {row: count}, of the rows of `ethtool -S` that concern flow control or one priority. */
json_t *interface_pause_counters(const char *name);

/* The same, of the rows that counter_named() knows. */
json_t *interface_known_counters(const char *name);
