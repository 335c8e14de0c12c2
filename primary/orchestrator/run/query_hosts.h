/* One question to every host of a testbed, side by side, with no pipeline started. */
#pragma once

#include "common/config/config.h"
#include "common/protocol/message.h"

struct host_answer {
    json_t *answer;       /* in the arena; NULL if it gave none */
    struct error problem; /* then why; "" for a host that cannot be asked */
};

/* Each host gets the request with `host` and `testbed` added. One that fails stops no other. */
int query_hosts(const struct config *config, struct request request,
                struct host_answer answers[TESTBED_HOSTS_MAX], struct error *err);
