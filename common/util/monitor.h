/*
 * The client's side of a primary's monitor socket: one question and one answer a connection. A
 * thread of its own serves it, so no client can hold up a trial or renew the senders' lease.
 */
#pragma once

#include "common/util/jsonl.h"
#include "common/util/runtime.h"

/* Takes the request. -ETIMEDOUT: the primary lives but does not answer; -ENOENT: it has gone. */
int monitor_ask(const struct runtime *runtime, json_t *request, json_t **answer, struct error *err);
