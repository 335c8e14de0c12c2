/*
 * The far end of cluster/intake.h. A host that was reached by ssh or srun records on its own disk,
 * ships the files over the control channel between trials, and removes them only once the
 * orchestrator has said that it has them all.
 */
#pragma once

#include <limits.h>

#include "common/config/testbed.h"
#include "common/util/jsonl.h"

/* All zero on a host that writes to the run's folder itself; every function then does nothing. */
struct depot {
    struct jsonl *channel;
    char folder[PATH_MAX];
    int lock_fd;
    json_t *shipped; /* by file: a stream's bytes, or another's time of change */
    uint64_t spoke_ns, answered_ns, patience_ns;
    bool unused; /* no trial has been loaded */
    bool in_traffic;
    bool answering; /* it ships a trial, while the stages still run */
    bool forsaken;  /* nobody is listening */
};

/* Makes a folder for the run under the working directory, and tells the orchestrator of it. */
int depot_open(struct depot *depot, struct jsonl *channel, const struct testbed *testbed,
               const struct host_conf *host, struct error *err);

/* Takes up the folder of that name, which an earlier run left, once its owner has gone. */
int depot_reopen(struct depot *depot, struct jsonl *channel, const char *name, struct error *err);

/* Gives signs of life, by which either end finds that the connection is dead. */
void depot_beat(struct depot *depot);

/* While no request is in hand. Fails if the orchestrator has long been silent during traffic. */
int depot_check_silence(struct depot *depot, struct error *err);

/* Before the answer to `op` is sent. */
int depot_answer(struct depot *depot, const char *op, struct error *err);

/* Whether it is in depot_answer() although the host has been told to stop. */
bool depot_holds_up_stop(const struct depot *depot);

/* Once the stages have gone: ships the rest. */
void depot_close(struct depot *depot);
