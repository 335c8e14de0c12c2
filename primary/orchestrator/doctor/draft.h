/* A commented testbed, from the hosts' inventories. */
#pragma once

#include "primary/orchestrator/doctor/answers.h"

struct draft_host {
    struct draft_host *next;
    const struct host_conf *conf; /* its name and launcher */
    const struct roce_device *devices;
    const struct roce_device *device; /* the one chosen; NULL: the host is left out */
};

/*
 * Chooses a device of the last host, as far as can be in the tester's network. The tester is the
 * first host that has one. Returns NULL, or else why none will do.
 */
const char *draft_choose(const struct draft_host *hosts, struct draft_host *last);

/* Whether `other` is on the device's link. */
bool subnet_holds(const struct roce_device *device, const struct roce_ip *other);

/* The gateway of its most specific route to `other`; NULL if it has none. */
const struct roce_ip *subnet_gateway(const struct roce_device *device, const struct roce_ip *other);

/*
 * Up to `wanted` consecutive addresses near the top of its subnet, of which none is `used`. Returns
 * how many; 0 if the subnet has no room.
 */
uint32_t subnet_spare(const struct roce_device *device, const struct used_address *used,
                      uint32_t wanted, struct roce_ip *first);

/* Some host must have a device. `launch` is text to include, or "". Free the result. */
char *draft_text(const struct draft_host *hosts, const char *launch);
