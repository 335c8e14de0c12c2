/* Tells the orchestrator what the lanes have seen of NICs that stock perftest drives. */
#pragma once

#include <jansson.h>

#include "common/shm/control.h"

/* Adds `confirmed` to the answer to `status`. Fails once a perftest has been cut off. */
int perftest_watch_report(const struct control *control, json_t *answer, struct error *err);
