/* Where one of survey.h's devices lies in the network. Pure. */
#pragma once

#include <jansson.h>

#include "common/roce/address.h"

struct roce_ip subnet_address(const json_t *device);

/* Whether `other` is on its link. */
bool subnet_holds(const json_t *device, const struct roce_ip *other);

/* The gateway of its most specific route to `other`; "" if it has none. */
const char *subnet_gateway(const json_t *device, const struct roce_ip *other);

/*
 * Up to `wanted` consecutive addresses near the top of its subnet, which none of `devices` has, nor
 * knows as a neighbour or gateway. Returns how many; 0 if the subnet has no room.
 */
uint32_t subnet_spare(const json_t *device, const json_t *devices, uint32_t wanted,
                      struct roce_ip *first);
