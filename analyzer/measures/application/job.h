/* What an application's requests came to, in a trace or in a replay alike. */
#pragma once

#include <glib.h>

#include "analyzer/core/result.h"
#include "common/config/workload.h"

/* A process of a trace, or a node of a replay. */
struct job_rank {
    const char *name;
    uint32_t node; /* its busiest */
    uint64_t requests, bytes, first_ns, last_ns;
    /* Its posting threads' time, and the parts of that in post calls and in two kinds of wait. */
    double thread_ns, post_ns, completion_ns, peer_ns;
};

/* The data that one rank's requests moved from one node to another. */
struct job_pair {
    uint64_t key; /* of the next three, in `pair_index` */
    uint32_t rank, from, to;
    uint64_t requests, bytes, first_ns, last_ns;
    /* Of what was seen to complete: */
    uint64_t done_requests, done_bytes, done_ns;
    struct running service_ns; /* since a completion's post, or since the one before if later */
    double took_ns;            /* the sum of the times from post to completion */
    double watched_ns;         /* the part of the service in which its rank was waiting */
    uint64_t longest_ns[2];    /* of those services */
    uint64_t done_mark;
    uint64_t awaited; /* its requests up to the last signalled one */
};

struct job {
    GPtrArray *nodes; /* names */
    GArray *ranks;
    GPtrArray *pairs;
    GHashTable *pair_index;
    uint64_t qps, requests, bytes, by_verb[REQUEST_VERBS + 1]; /* the last is atomics */
    uint64_t failed;
    struct {
        const char *rank;
        uint32_t node;
        uint8_t status;
    } first_failure;
};

void job_open(struct job *job);
void job_close(struct job *job);

static inline struct job_rank *job_rank(const struct job *job, uint32_t index)
{
    return &g_array_index(job->ranks, struct job_rank, index);
}

struct job_pair *job_pair(struct job *job, uint32_t rank, uint32_t from, uint32_t to);

static inline void job_pair_post(struct job_pair *pair, uint64_t time_ns, uint64_t bytes)
{
    pair->first_ns = pair->requests++ ? pair->first_ns : time_ns;
    pair->last_ns = max_u64(pair->last_ns, time_ns);
    pair->bytes += bytes;
}

/* Returns its service time. */
uint64_t job_pair_complete(struct job_pair *pair, uint64_t posted_ns, uint64_t time_ns,
                           uint64_t requests, uint64_t bytes);

static inline double job_pair_busy_ns(const struct job_pair *pair)
{
    return pair->service_ns.mean * (double)pair->service_ns.count;
}

/* `status` is an ibv_wc_status. A flush only follows another error, or a QP's teardown. */
void job_fail(struct job *job, const char *rank, uint32_t node, uint8_t status);

/* Writes and returns the member `application`, with a table and a list of the pairs. */
json_t *job_report(const struct job *job, struct result *result);

struct job_symptom {
    enum workload_symptom kind;
    uint32_t node, other; /* where it shows; the other end of a slow path, or the same */
    struct finding finding;
};

/* In straggler.c. The gravest that shows; without one, `node` is the one that was busy longest. */
struct job_symptom job_find_symptom(const struct job *job, bool judge_hosts);
