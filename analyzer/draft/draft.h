/* Builds a scenario's workload from the requests of a trace or a capture, within limits. */
#pragma once

#include <glib.h>
#include <stdio.h>

#include "common/config/workload.h"
#include "common/roce/address.h"
#include "common/util/error.h"

#define DRAFT_NONE UINT32_MAX

struct draft_limits {
    uint32_t nodes, entries;
    uint64_t bytes;
};

struct draft_node {
    const char *name;
    struct roce_ip address;
    bool kept;
};

/* Like requests in a row, as one entry of the workload. */
struct draft_entry {
    struct request_conf request;      /* its times are sums until the draft is written */
    uint64_t before;                  /* the QP's earlier requests */
    uint64_t first_ns, last_ns;       /* of its posts */
    uint64_t done_ns, took_ns, timed; /* its last completion; the sum and count of those seen */
};

struct draft_qp {
    uint32_t from, to, dscp;
    uint64_t bytes; /* in the whole recording, by which the cut chooses nodes */
    GArray *entries;
    guint completing;            /* the entry of its latest completion */
    uint64_t offers[WAIT_KINDS]; /* while the draft is finished */
};

struct draft {
    struct draft_limits limits;
    GArray *nodes, *qps;
    size_t entry_count;
    uint64_t until_ns; /* later posts are left out */
    uint64_t last_ns;  /* of any post, kept or not */
    bool shortened;    /* a request was cut to WORKLOAD_BYTES_MAX */
    /* For the scenario: */
    const char *name;
    uint32_t mtu_bytes, depth;
    bool not_ect;
    enum workload_symptom symptom;
    uint32_t centre;      /* the node of the symptom, or the slowest; DRAFT_NONE: the busiest */
    uint32_t peer;        /* the other end of a slow path, or the centre */
    const char *left_out; /* sentences, or NULL */
};

struct draft *draft_open(struct draft_limits limits);
void draft_close(struct draft *draft);

static inline struct draft_node *draft_node(const struct draft *draft, uint32_t index)
{
    return &g_array_index(draft->nodes, struct draft_node, index);
}

static inline struct draft_qp *draft_qp(const struct draft *draft, uint32_t index)
{
    return &g_array_index(draft->qps, struct draft_qp, index);
}

static inline struct draft_entry *draft_entry(const struct draft_qp *qp, guint index)
{
    return &g_array_index(qp->entries, struct draft_entry, index);
}

static inline bool draft_keeps(const struct draft *draft, const struct draft_qp *qp)
{
    return draft_node(draft, qp->from)->kept && draft_node(draft, qp->to)->kept;
}

uint32_t draft_add_qp(struct draft *draft, struct draft_qp qp);

/* A QP's posts come in order of time. `request.count` is not read. */
void draft_post(struct draft *draft, struct request_conf request, uint64_t time_ns);

/* The QP's request of that number, counted from 1, was seen to complete. */
void draft_complete(struct draft *draft, uint32_t qp, uint64_t number, uint64_t posted_ns,
                    uint64_t time_ns);

/* Keeps as many nodes as the limit allows, nearest to the centre. Comes once, at any time. */
void draft_choose_nodes(struct draft *draft);

void draft_leave_out(struct draft *draft, const char *sentence);

/* Applies the other limits. Returns whether any request is left. */
bool draft_finish(struct draft *draft);

/* In scenario_text.c. `path` is a new file, or "-" for standard output. */
int draft_check_unused(const char *path, struct error *err);
int draft_write(const struct draft *draft, const char *path, struct error *err);
