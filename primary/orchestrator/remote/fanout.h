/*
 * One program on each of thousands of hosts, which takes orders and answers in lines (see
 * common/protocol/probe.h). They are started by one srun step, or by ssh a few at a time. A host
 * that is down, busy or falls silent is given up with a reason, and the others go on.
 */
#pragma once

#include <glib.h>

#include "common/config/config.h"

/* srun copies its input to every task, so a larger step's traffic would grow with its square. */
#define FANOUT_STEP_HOSTS 512

struct fanout;

struct fanout_job {
    const struct config *config;
    /* `anytest host OPTION NODE` is the program. It answers as NODE. The model has its own. */
    const char *option;
    const char *folder;        /* its logs/ gets whatever else the launchers print */
    const char *const *absent; /* NULL, or for each host NULL or why it is not to be started */
    /* For each answer but those that every such program gives. The text lacks "@ HOST ". */
    void (*on_answer)(void *context, size_t host, const char *text);
    void *context;
};

/* Fails only for a local fault, or with -EINVAL for a testbed that the model refuses. Close it. */
int fanout_open(struct fanout **fanout, const struct fanout_job *job, struct error *err);

/* Where to append one order for that host, and its line's end. */
GString *fanout_order(struct fanout *fanout, size_t host);

/* `order` has no line's end. */
void fanout_order_all(struct fanout *fanout, const char *order);

/*
 * Sends the orders, and takes answers until each host has carried them out. That may take
 * `work_ns`, and then launch.silence. It fails only with -EINTR.
 */
int fanout_sync(struct fanout *fanout, uint64_t work_ns, struct error *err);

/* NULL while the host takes part. Otherwise a clause, in the arena: "it is busy". */
const char *fanout_problem(const struct fanout *fanout, size_t host);

void fanout_close(struct fanout *fanout);
