/* An interface's addresses, routes and neighbours, as the kernel has them. Nothing is sent. */
#pragma once

#include <jansson.h>

#include "common/util/error.h"

/* {addresses, routes, neighbours}: what `ip -j` prints of every interface and routing table. */
int routes_read(json_t **tables, struct error *err);

/*
 * {prefixes: {address: length}, neighbours: {address: MAC}, gateways: [{to, via}]} of one
 * interface, where `to` is "default" or ADDRESS[/LENGTH].
 */
json_t *routes_of(const json_t *tables, const char *interface);
