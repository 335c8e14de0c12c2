/* The orchestrator's end of one `anytest host`. Answers come in the order of the requests. */
#pragma once

#include "primary/orchestrator/remote/download.h"
#include "primary/orchestrator/remote/start_host.h"

struct host_connection {
    char name[CONFIG_NAME_MAX]; /* the host's */
    const struct launcher_type *launcher;
    struct runtime runtime;
    struct process process;
    struct jsonl channel;
    int log_fd; /* its standard error */

    bool started; /* it has answered once */
    unsigned unanswered;
    bool awaited;                   /* the latest connection_ask() has had no answer yet */
    struct answer answer;           /* that answer, until the next request */
    uint64_t asked_ns, answered_ns; /* on our clock */
    uint64_t awaited_ns;            /* by awake_ns(): when it was asked, or last sent a file */
    uint64_t renewed_ns;            /* when it was last sent anything */

    /* Of a host that is reached by ssh or srun: */
    bool away;
    bool output_closed;
    struct download download;
    uint64_t heard_ns;               /* 0: it has not been reached yet */
    uint64_t lost_ns;                /* when it was given up, or 0 */
    uint64_t timeout_ns, silence_ns; /* launch.timeout and launch.silence */
};

/* Starts the host. Whether or not that succeeds, connection_close() must follow. */
int connection_open(struct host_connection *host, const struct launch_site *site,
                    const struct host_conf *conf, const char *pipeline_name, struct error *err);

int connection_ask(struct host_connection *host, const struct request *request, struct error *err);

/* Sends a request whose answer matters only if it is a failure, unless one is on its way. */
int connection_renew_lease(struct host_connection *host, struct error *err);

/*
 * Takes what has arrived, without waiting. Fails on a refusal, and if the host is frozen or has
 * been silent for too long. `in_traffic` shortens that time to launch.silence.
 */
int connection_poll(struct host_connection *host, bool in_traffic, struct error *err);

void connection_quit(struct host_connection *host);

/* After connection_quit(): stores the files that it still sends, and says whether it has ended. */
bool connection_has_ended(struct host_connection *host);

/* Kills what is left of it, and removes its runtime files. */
void connection_close(struct host_connection *host);
