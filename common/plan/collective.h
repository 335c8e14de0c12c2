/* The QPs and requests of a collective. */
#pragma once

#include <glib.h>

#include "common/config/scenario.h"
#include "common/util/error.h"

/* The requests that each QP posts in a step. */
static inline uint32_t collective_step_requests(int collective, uint32_t ranks)
{
    return collective == COLLECTIVE_RING_ALLREDUCE ? 2 * (ranks - 1) : 1;
}

/* From the size over a step's time to bus bandwidth, as nccl-tests has it. */
static inline double collective_bus_factor(int collective, uint32_t ranks)
{
    return (collective == COLLECTIVE_RING_ALLREDUCE ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

/* Appends to arrays of struct workload_qp_conf and struct request_conf. */
int collective_expand(const struct scenario *scenario, uint32_t ranks, GArray *qps,
                      GArray *requests, struct error *err);
