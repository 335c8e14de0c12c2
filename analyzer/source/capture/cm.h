/* Reads the connection manager's REQ and REP messages, which name both QPs of a connection. */
#pragma once

#include "analyzer/source/capture/decap.h"

#define CM_QP 1U
#define CM_PENDING_BITS 12

struct cm_connection {
    struct roce_ip active_ip, passive_ip;
    uint32_t active_qpn, passive_qpn;
    uint32_t id; /* the active side's communication ID */
};

/* Requests that await a reply. One that is pushed out leaves its connection to be paired by PSN. */
struct cm_watch {
    struct cm_connection pending[1 << CM_PENDING_BITS];
};

/* Takes a frame sent to CM_QP. Returns the connection that it completes, or NULL. */
const struct cm_connection *cm_watch_frame(struct cm_watch *watch,
                                           const struct decapsulated *found);
