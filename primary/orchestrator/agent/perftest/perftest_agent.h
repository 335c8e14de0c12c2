/*
 * `anytest host` for a host that runs only perftest. It runs on the tester's host, starts no stage,
 * and answers the orchestrator's messages by speaking perftest's exchange.
 */
#pragma once

#include "common/protocol/message.h"

/*
 * Fills in the answer to `start`. `keep_waiting` is asked during every wait, which a negative errno
 * ends. Texts for the user are added to `notices`.
 */
struct perftest_agent *perftest_agent_open(const struct request *start,
                                           const struct testbed *testbed,
                                           int (*keep_waiting)(void *, struct error *),
                                           void *context, json_t *notices, struct answer *answer);
void perftest_agent_close(struct perftest_agent *agent);

int perftest_agent_ask(struct perftest_agent *agent, const struct request *request,
                       struct answer *answer, struct error *err);

/* Lets go, each at its time, the clients that are due within `horizon_ns`. */
int perftest_agent_release(struct perftest_agent *agent, uint64_t horizon_ns, struct error *err);
