/*
 * The control messages between the orchestrator, `anytest host` and the primary, which
 * docs/architecture.md explains. message.c alone knows their JSON.
 *
 * A message borrows its texts, and owns its arrays and JSON values. One that was received keeps
 * its texts alive until it is freed. All zero is an empty message.
 */
#pragma once

#include <glib.h>

#include "common/plan/plan.h"
#include "common/util/jsonl.h"
#include "common/util/roster.h"

enum op {
    OP_UNKNOWN,
    /* The first request to `anytest host` is one of these four. */
    OP_START,
    OP_EXAMINE,
    OP_SURVEY,
    OP_COLLECT,
    /* A trial, in order. Only a host under perftest gets `meet` and `part`. */
    OP_LOAD,
    OP_MEET,
    OP_CONNECT,
    OP_ARM,
    OP_RUN,
    OP_STOP,
    OP_PART,
    OP_DRAIN,
    /* At any time. */
    OP_STATUS,
    OP_DESCRIBE,
    OP_QUIT,
    /* On the monitor's socket. */
    OP_STATS,
    OP_TRIAL,
    /* The orchestrator's receipt for OP_UPLOADED. */
    OP_FORGET,
    /* From here on, a host that is reached by ssh or srun sends them unasked. */
    OP_FOLDER,
    OP_ALIVE,
    OP_CHUNK,
    OP_UPLOADED,
};

/* What the host of one end of a flow chose for it. */
struct flow_end {
    uint32_t flow, side;
    struct plan_binding binding;
    int64_t first_psn; /* -1 unless perftest chose it */
};

/* For each perftest: how many of its messages the wire has shown, and when the last. */
struct perftest_progress {
    uint64_t messages[PLAN_PERFTESTS_MAX], last_ns[PLAN_PERFTESTS_MAX];
    size_t count;
};

struct request {
    enum op op;
    const char *host, *testbed;        /* start, examine, survey; the testbed for load too */
    const char *name, *version;        /* start: the pipeline's name, and Anytest's version */
    const char *folder;                /* start: the run's; collect: the one left on the host */
    unsigned generation;               /* start: the earlier starts into that folder */
    bool attach;                       /* start: use a pipeline that runs already */
    bool discover;                     /* examine: no testbed was named */
    const char *scenario;              /* load */
    uint32_t trial;                    /* load */
    GArray *ends;                      /* connect: struct flow_end, of all hosts */
    uint64_t start_ns;                 /* run: on the host's clock; 0 in virtual time */
    struct perftest_progress progress; /* part: over all hosts */
    const char *filter;                /* stats */
    bool zero;                         /* stats: reset what is shown */
    json_t *received;
};

/* A stream of records. Only the answer to `drain` gives more than its name. */
struct stream_rows {
    const char *name;
    uint64_t first_row, end_row;
    int64_t checksum; /* -1: none */
};

struct port_status {
    const char *name;
    uint64_t speed_bps;  /* 0: unknown */
    const json_t *notes; /* texts for the user */
};

struct answer {
    enum op op;
    const char *error; /* NULL unless the request failed */
    json_t *notices;   /* texts for the user */
    json_t *facts;     /* more members, for the trace or the doctor, which are passed on unread */

    /* Why the trial cannot go on; each is repeated until `drain`. */
    json_t *disturbed; /* the names of the stages that were missing */
    const char *link_fault, *overpaused;

    /* start, status */
    const char *mode, *phase;
    uint64_t now_ns, paused_ns;
    bool done, virtual_time;
    bool workload_ended; /* the host has no request of a workload left */
    struct roster roster;
    struct perftest_progress progress;
    struct port_status ports[HOST_PORTS_MAX]; /* as received; the primary puts them in `facts` */
    size_t port_count;

    struct stream_rows streams[ROSTER_STAGES_MAX]; /* start, status, drain */
    size_t stream_count;
    GArray *ends;            /* load, meet: struct flow_end, of this host */
    uint64_t start_ns;       /* run */
    uint64_t clock_error_ns; /* run, on the model: between the tester and the NICs' hosts */
    json_t *snapshots;       /* drain; from the model's primary, status too */
    char *testbed;           /* describe; owned */
    const char *path;  /* describe: of the streams; folder: of the upload; chunk: the file's name */
    uint64_t offset;   /* chunk: where in the file */
    const char *chunk; /* chunk: see file_chunk.h */
};

const char *op_name(enum op op);

/* These four return as jsonl_send() and jsonl_receive() do. Receiving frees the earlier message. */
int request_send(struct jsonl *channel, const struct request *request, struct error *err);
int request_receive(struct jsonl *channel, int timeout_ms, struct request *request,
                    struct error *err);
int answer_send(struct jsonl *channel, const struct answer *answer, struct error *err);
int answer_receive(struct jsonl *channel, int timeout_ms, struct answer *answer, struct error *err);

/* Each leaves the message empty. */
void request_free(struct request *request);
void answer_free(struct answer *answer);

#define REQUEST_SCOPED __attribute__((cleanup(request_free)))
#define ANSWER_SCOPED __attribute__((cleanup(answer_free)))

/* Writes the ends, which may be NULL, into the plan. */
int flow_ends_bind(const GArray *ends, struct plan *plan, struct error *err);

/* What the trace keeps of an answer: all but the members that only steer the run. */
json_t *answer_for_trace(const struct answer *answer);

/* A JSON string of a text that may quote a log, or have been cut inside a character. */
json_t *json_clean_string(const char *text);

/* Asks a running primary for its `testbed` and the `path` of its streams. */
int primary_describe(const struct runtime *runtime, struct answer *answer, struct error *err);
