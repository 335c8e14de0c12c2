/* One host's processes: the primary and its stages, or anytest-solo in their place. */
#pragma once

#include "common/config/config.h"
#include "common/util/jsonl.h"
#include "common/util/runtime.h"
#include "primary/orchestrator/system/process.h"

#define PIPELINE_CHILDREN_MAX (3 + 2 * LANES_MAX)

struct child {
    char name[16]; /* "primary", "tx0" */
    struct process process;
    int log_fd;
};

/* The strings and the testbed must outlive pipeline_start(). */
struct pipeline_spec {
    const char *name, *folder, *testbed_text;
    const struct testbed *testbed;
    const struct host_conf *host;
};

struct pipeline {
    /* Asked during every wait but the last; a negative errno ends that wait. */
    int (*keep_waiting)(void *context, struct error *err);
    void *context;

    struct runtime runtime;
    struct child children[PIPELINE_CHILDREN_MAX]; /* the primary is the first */
    size_t child_count;
    int output_fd; /* the primary's standard output */
    struct jsonl control;
    bool solo;
    struct error notice; /* why it fell back to anytest-solo, or "" */
};

struct pipeline pipeline_new(int (*keep_waiting)(void *, struct error *), void *context);

/* Returns once every stage is ready, with the primary's status. */
int pipeline_start(struct pipeline *pipeline, const struct pipeline_spec *spec, json_t **status,
                   struct error *err);

/* Releases the request. The answer may be a refusal; an error means that the pipeline is broken. */
int pipeline_ask(struct pipeline *pipeline, json_t *request, json_t **answer, struct error *err);

/* Fails, naming it, if a process has ended. */
int pipeline_check(struct pipeline *pipeline, struct error *err);

/* Stops traffic, lets the logger flush, kills what lingers, and removes the runtime files. */
void pipeline_stop(struct pipeline *pipeline);
