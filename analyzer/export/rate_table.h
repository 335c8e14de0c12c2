/* Bytes by series and step of time, as CSV. They wait on disk until their end is known. */
#pragma once

#include <glib.h>
#include <stdio.h>

#include "analyzer/spool/spool.h"
#include "common/roce/address.h"
#include "common/util/error.h"

#define RATE_TABLE_HEADER                                                                          \
    "trial,label,flow,group,src_ip,dst_ip,src_qp,dst_qp,counted,time_ns,bin_ns,bytes,rate_bps\n"

/* One direction of a QP's data. */
struct rate_series {
    uint32_t trial, flow;
    const char *label, *group, *counted;
    struct roce_ip ips[2]; /* of the requester and the responder, as are the QPs */
    uint32_t qpns[2];
    bool reverse;
};

/* All zero is closed. */
struct rate_table {
    uint64_t bin_ns;
    unsigned growth;  /* by which the bins next widen; 0 if they never do */
    uint64_t from_ns; /* of the open bin */
    uint64_t last_ns;
    GArray *series; /* by number */
    GArray *open;   /* the numbers of those that have bytes in the open bin */
    struct pager pager;
    struct spool sums;
};

/* A bin is a multiple of `grain_ns`: the first that holds `wanted_ns`, or with 0 one for a plot. */
void rate_table_open(struct rate_table *table, uint64_t grain_ns, uint64_t wanted_ns);
void rate_table_close(struct rate_table *table);

/* The table goes on at least until then. */
void rate_table_reach(struct rate_table *table, uint64_t time_ns);

/* Calls come in order of time. */
void rate_table_add(struct rate_table *table, size_t number, uint64_t time_ns, uint64_t bytes);

bool rate_table_has_bytes(const struct rate_table *table, size_t number);

/* Only a series that has been named is written. */
void rate_table_name(struct rate_table *table, size_t number, const struct rate_series *series);

/* A row for each bin and series, those with no bytes included. */
int rate_table_write(struct rate_table *table, FILE *out, struct error *err);
