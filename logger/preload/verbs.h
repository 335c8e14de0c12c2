/*
 * Posting and polling are inline in <infiniband/verbs.h>: they call through pointers in the
 * context, or in an extended QP or CQ. So we replace those pointers as the objects are made.
 */
#pragma once

#include <infiniband/verbs.h>

/* May be repeated, and takes NULL. */
void verbs_adopt_context(struct ibv_context *context);

/* The number of an adopted context's device. */
uint8_t verbs_device(const struct ibv_context *context);

/* In extended_cq.c. The first asks for the fields that we read, and is tried before `wanted`. */
struct ibv_cq_init_attr_ex extended_cq_attributes(const struct ibv_cq_init_attr_ex *wanted);
struct ibv_cq_ex *extended_adopt_cq(struct ibv_cq_ex *cq, uint8_t device);

/* In extended_qp.c. mlx5 puts its own pointers back as a QP changes state. */
void extended_readopt_qp(struct ibv_qp *qp);
