/* The orchestrator's end of one `anytest host`. Answers come in the order of the requests. */
#pragma once

#include "common/util/jsonl.h"
#include "common/util/runtime.h"
#include "primary/orchestrator/remote/download.h"
#include "primary/orchestrator/remote/start_host.h"

struct remote {
    char name[CONFIG_NAME_MAX];
    const struct launcher_type *launcher;
    struct runtime runtime;
    struct process process;
    struct jsonl channel;
    int log_fd; /* its standard error */
    bool started;

    unsigned unanswered;
    bool wanted;                    /* the answer to the latest request is still awaited */
    json_t *answer;                 /* that answer, until the next request */
    uint64_t asked_ns, answered_ns; /* on our clock */
    uint64_t awaited_ns;            /* by awake_ns(): when it was asked, or last shipped */
    uint64_t renewed_ns;            /* when it was last sent anything */

    /* Of a host that is reached by ssh or srun: */
    bool away;
    bool mute; /* its output has closed */
    struct intake intake;
    uint64_t heard_ns; /* 0: it has not been reached yet */
    uint64_t lost_ns;  /* when it was given up, or 0 */
    uint64_t reach_ns, silence_ns;
};

/* Whether or not it succeeds, remote_close() must follow. */
int remote_launch(struct remote *remote, const struct launch_site *site,
                  const struct host_conf *host, const char *pipeline_name, struct error *err);

/* Releases the request. */
int remote_ask(struct remote *remote, json_t *request, struct error *err);

/* Sends a request whose answer matters only if it is a failure, unless one is on its way. */
int remote_renew_lease(struct remote *remote, struct error *err);

/* Takes what has arrived, without waiting. A refusal is an error. */
int remote_collect(struct remote *remote, struct error *err);

/* Fails if it is frozen, or should have spoken by `now_ns`. `prompt`: traffic may be flowing. */
int remote_check_silence(struct remote *remote, uint64_t now_ns, bool prompt, struct error *err);

void remote_quit(struct remote *remote);

/* After remote_quit(): stores what it still ships. Returns whether it has ended. */
bool remote_part(struct remote *remote);

/* Kills what is left of it, and removes its runtime files. */
void remote_close(struct remote *remote);
