/*
 * `anytest host` for a host that runs only perftest. It runs on the tester's host, starts no stage,
 * and answers the orchestrator's messages by speaking perftest's exchange.
 */
#pragma once

#include <jansson.h>

#include "common/config/config.h"

struct stand_in;

/* `keep_waiting` is asked during every wait; a negative errno ends it. `status` answers `start`. */
int stand_in_open(const json_t *start, const struct testbed *testbed,
                  int (*keep_waiting)(void *, struct error *), void *context,
                  struct stand_in **made, json_t **status, struct error *err);
void stand_in_close(struct stand_in *stand_in);

/* Releases the request. */
int stand_in_ask(struct stand_in *stand_in, json_t *request, json_t **answer, struct error *err);

/* Lets go, each at its time, the clients that are due within `horizon_ns`. */
int stand_in_tend(struct stand_in *stand_in, uint64_t horizon_ns, struct error *err);
