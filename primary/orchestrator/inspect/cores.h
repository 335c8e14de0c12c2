/* Where the CPUs lie. */
#pragma once

#include "common/machine/device.h"

/* -1 where the kernel does not say. */
int64_t cores_node_of(const struct device *device);

/* True of any core if the node is -1. */
bool cores_on_node(uint32_t core, int64_t node);

/* Whether the kernel's list of CPUs of that name, such as "isolated", has the core. */
bool cores_listed(const char *list, uint32_t core);

/* The lowest hardware thread of the same physical core; -1 if the core is offline or absent. */
int64_t cores_first_sibling(uint32_t core);
