/*
 * The host's end of remote/download.h. A host that was reached by ssh or srun records on its own
 * disk, sends the files over the control channel between trials, and removes them only once the
 * orchestrator has said that it has them all.
 */
#pragma once

#include "common/protocol/message.h"

/* All zero on a host that writes to the run's folder itself; every function then does nothing. */
struct upload {
    struct jsonl *channel;
    char folder[PATH_MAX];
    int lock_fd;
    GHashTable *sent; /* by file name: a stream's bytes, or another file's version */
    uint64_t spoke_ns, answered_ns, silence_max_ns;
    bool unused; /* no trial has been loaded */
    bool in_traffic;
    bool draining;  /* it sends a trial's records, while the stages still run */
    bool abandoned; /* nobody is listening */
};

/* Makes a folder for the run under the working directory, and tells the orchestrator of it. */
int upload_open(struct upload *upload, struct jsonl *channel, const struct testbed *testbed,
                const struct host_conf *host, struct error *err);

/* Takes up the folder of that name, which an earlier run left, once its owner has gone. */
int upload_reopen(struct upload *upload, struct jsonl *channel, const char *name,
                  struct error *err);

/* Gives signs of life, by which either end finds that the connection is dead. */
void upload_heartbeat(struct upload *upload);

/* While no request is in hand. Fails if the orchestrator has long been silent during traffic. */
int upload_check_silence(struct upload *upload, struct error *err);

/* Due before every answer. Before that to `drain`, it sends the trial's records. */
int upload_before_answer(struct upload *upload, enum op op, struct error *err);

/* Whether it is sending those although the host has been told to stop. */
bool upload_holds_up_stop(const struct upload *upload);

/* Once the stages have gone: sends the rest. */
void upload_close(struct upload *upload);
