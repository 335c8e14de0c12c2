/* trace.h5: what a run was, its trials and flows, and relative links to its streams. */
#pragma once

#include <jansson.h>

#include "common/roce/address.h"
#include "common/util/base.h"
#include "common/util/error.h"

/* Of a trace beside trace.h5 that holds only the latest trials, for a search to read. */
#define TRACE_EXCERPT_SUFFIX ".step"
#define TRACE_EXCERPT_FIRST "first_trial" /* in its run object: the number of its first trial */

/* One connection. A record's `flow` counts from its trial's first row. */
struct trace_flow {
    struct roce_ip requester_ip, responder_ip;
    uint32_t requester_qpn, responder_qpn;
    uint32_t first_psn;
    uint16_t group;            /* index in the scenario's `flows` */
    uint16_t sender, receiver; /* numbered as in the scenario */
    uint16_t src_port;
};

struct trace_trial {
    json_t *info; /* the trial object of docs/reference/trace-format.md */
    struct trace_flow *flows;
    size_t flow_count;
};

struct trace_meta {
    json_t *run; /* the run object of docs/reference/trace-format.md */
    struct trace_trial *trials;
    size_t trial_count;
};

/* Replaces `path` in one rename, so that a reader never sees half of it. */
int trace_meta_write(const char *path, const struct trace_meta *meta, struct error *err);

/* Refuses, by name, a file that is damaged, foreign or of a newer format. */
int trace_meta_read(const char *path, struct trace_meta *meta, struct error *err);

/* When the run began, since the epoch; 0 if it does not say. */
uint64_t trace_started_ns(const json_t *run);

void trace_meta_free(struct trace_meta *meta);
