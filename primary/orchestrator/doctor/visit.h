/* One question to every host of a testbed, side by side, with no pipeline started. */
#pragma once

#include <jansson.h>

#include "common/config/config.h"

struct visit {
    json_t *answer;       /* NULL if it gave none */
    struct error problem; /* then why; "" for a host that cannot be asked */
};

/*
 * Each host gets the request with `host` and `testbed` added, and one that fails does not stop the
 * others. Takes the request. visits_free() is due only on success.
 */
int visit_hosts(const struct config *config, json_t *request, struct visit **visits,
                struct error *err);
void visits_free(struct visit *visits, size_t count);
