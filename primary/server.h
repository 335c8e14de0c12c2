/* The primary's main loop: answers its Unix socket, and in between advances virtual time. */
#pragma once

#include "common/util/jsonl.h"
#include "primary/primary.h"

#define SERVER_CLIENTS_MAX 16

struct server {
    struct primary *primary;
    int listener;
    struct jsonl clients[SERVER_CLIENTS_MAX];
    uint32_t client_count;
    int trial_client; /* the descriptor of the client that loaded the latest trial, or -1 */
    bool quit;
};

/* server_close() is due even when this fails. */
int server_open(struct server *server, struct primary *primary, struct error *err);

/* Until `quit` or a signal. */
int server_run(struct server *server, struct error *err);

void server_close(struct server *server);
