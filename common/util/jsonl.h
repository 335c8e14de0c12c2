/* JSON lines over pipes and sockets: one object a line. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "common/util/error.h"

struct jsonl {
    int in_fd, out_fd;
    GString *unread;
    size_t scanned; /* so much of it holds no line end */
    /* If set, it is asked now and then while the reader takes nothing; an error ends the send. */
    int (*keep_waiting)(void *context, struct error *err);
    void *context;
};

/* The channel does not own its descriptors. */
struct jsonl jsonl_open(int in_fd, int out_fd);
void jsonl_close(struct jsonl *channel);

/* Writes the message and releases it. SIGPIPE must be ignored. */
int jsonl_send(struct jsonl *channel, json_t *message, struct error *err);

/* -EAGAIN: no whole line in time, or a signal; -EPIPE: closed; -EBADMSG: the line was no JSON. */
int jsonl_receive(struct jsonl *channel, int timeout_ms, json_t **message, struct error *err);
