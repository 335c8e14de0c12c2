/* One perftest of one trial, from waiting for it to its last word. Errors say which it was. */
#pragma once

#include "common/protocol/message.h"
#include "primary/orchestrator/agent/perftest/exchange.h"
#include "primary/orchestrator/agent/perftest/guest.h"

/* What the sessions of a host share. */
struct perftest_context {
    const struct config *config;
    struct plan *plan;
    struct perftests list; /* of all hosts */
    struct guest *guest;   /* NULL: the operator starts perftest */
    int (*keep_waiting)(void *context, struct error *err);
    void *waiter;    /* its argument */
    json_t *notices; /* for the user */
};

struct perftest_session {
    struct perftest_context *shared;
    uint32_t index; /* in the list */
    struct exchange exchange;
    struct perftest_load load;
    char command[PERFTEST_COMMAND_MAX];
    bool held;                         /* a client, at the barrier */
    uint64_t released_ns, finished_ns; /* of a client; the latter as we first noticed it */
};

/* Listens, if it is a client. session_end() is due even when this fails. */
int session_begin(struct perftest_session *session, struct perftest_context *shared, uint32_t index,
                  struct error *err);
void session_end(struct perftest_session *session);

/* In this order. */
int session_launch(struct perftest_session *session, struct error *err);
int session_connect(struct perftest_session *session, uint64_t deadline_ns, struct error *err);
int session_greet(struct perftest_session *session, struct error *err);

/* When to let it go, so that it sends from its flows' start on; TIME_NEVER unless it is held. */
uint64_t session_release_ns(const struct perftest_session *session, uint64_t start_ns);
int session_release(struct perftest_session *session, struct error *err);

/* Whether it needs no more replies from the tester, or has had time enough. */
bool session_is_over(struct perftest_session *session, uint64_t start_ns);

/*
 * The closing exchange, given what the wire showed. A server's table shows that, and a client that
 * sent too few messages is refused. Appends to `accounts` what the trace keeps of the session.
 */
int session_part(struct perftest_session *session, const struct perftest_progress *progress,
                 json_t *accounts, struct error *err);
