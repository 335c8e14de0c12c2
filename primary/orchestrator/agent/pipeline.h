/* One host's processes: the primary and its stages, or anytest-solo in their place. */
#pragma once

#include "common/config/config.h"
#include "primary/orchestrator/agent/attach.h"
#include "primary/orchestrator/system/process.h"

_Static_assert(3 + 2 * LANES_MAX <= ROSTER_STAGES_MAX, "a roster lists every stage");

struct child {
    char name[16];          /* "primary", "tx0" */
    struct process process; /* none while the stage waits for its restart */
    int log_fd;

    uint32_t restarts;
    bool served;           /* this process has been ready */
    bool hung;             /* we killed it for that */
    uint64_t since_ns;     /* when it was restarted, or last seen in service */
    struct error given_up; /* why it is not restarted any more, or "" */
};

struct pipeline_spec {
    const struct request *start;
    const char *folder; /* for its streams and logs */
    const struct testbed *testbed;
    const struct host_conf *host;
};

struct pipeline {
    /* Asked during every wait but the last; a negative errno ends that wait. */
    int (*keep_waiting)(void *context, struct error *err);
    void *context;

    struct runtime runtime;
    struct child children[ROSTER_STAGES_MAX]; /* the primary is the first */
    size_t child_count;
    int output_fd; /* the primary's standard output */
    struct jsonl control;
    pid_t primary_pid; /* whether or not it is our child */
    struct frozen_watch primary_watch;
    bool asking; /* the primary owes an answer, so it may not be listening */
    bool solo;

    struct tester_conf tester;
    int supervisor_fd; /* the lock that tells `anytest stage` of us */
    uint64_t supervised_ns, all_ready_ns;
    json_t *notices; /* borrowed: texts for the user are added to it */
    struct attachment attachment;
};

struct pipeline pipeline_new(int (*keep_waiting)(void *, struct error *), void *context,
                             json_t *notices);

/* Returns once every stage is ready, with the primary's status. */
int pipeline_start(struct pipeline *pipeline, const struct pipeline_spec *spec,
                   struct answer *status, struct error *err);

/* The answer may be a refusal; an error means that the pipeline is broken. */
int pipeline_ask(struct pipeline *pipeline, const struct request *request, struct answer *answer,
                 struct error *err);

/* Restarts what has ended. Fails, naming it, if a process cannot be replaced. */
int pipeline_check(struct pipeline *pipeline, struct error *err);

/* Stops traffic, lets the logger flush, kills what lingers, and removes the runtime files. */
void pipeline_stop(struct pipeline *pipeline);
