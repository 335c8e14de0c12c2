/* The entries of a host's link logs, as the trace, the user and `anytest stats` get them. */
#pragma once

#include <jansson.h>

#include "common/shm/control.h"

#define LINK_LOGS (1 + LANES_MAX)

/* A place in each log. All zero is the pipeline's start. */
struct change_cursor {
    uint32_t next[LINK_LOGS];
    uint64_t missed; /* entries that were overwritten before they were read */
};

/* The earliest change that the cursor has not passed; false if there is none. Any thread may. */
bool changes_next(const struct links *links, struct change_cursor *cursor,
                  struct link_change *change);

/* "the link of port p1 went down" */
struct error change_text(const struct host_conf *host, const struct link_change *change);

json_t *change_json(const struct host_conf *host, const struct link_change *change);

/* All that the logs still hold, oldest first, as far as a filter of `anytest stats` picks them. */
json_t *changes_list(const struct links *links, const struct host_conf *host, const char *filter);

/* Whether the peer of that row is out of reach by its port in the latest trial. */
bool changes_peer_is_down(const struct control *control, uint32_t row);
