/* mlx5's direct verbs: its own ways to make what we follow, and the ways round us. */
#include <infiniband/mlx5dv.h>

#include "logger/preload/symbols.h"
#include "logger/preload/thread.h"
#include "logger/preload/verbs.h"

#define COMMAND_CREATE_QP 0x500 /* in the first two bytes of a firmware command */

static void note_bypass(enum call_bypass how, const struct ibv_qp *qp)
{
    struct record *place = thread_find_room(true);

    thread_put(place, (struct record){ .time_ns = ticks(),
                                       .flow = qp ? qp->qp_num : FLOW_NONE,
                                       .kind = CALL_BYPASS,
                                       .opcode = (uint8_t)how,
                                       .flags = symbol_find("cuInit") ? CALL_WITH_CUDA : 0,
                                       .port = qp ? verbs_device(qp->context) : 0 });
    thread_publish();
}

EXPORTED struct ibv_context *mlx5dv_open_device(struct ibv_device *device,
                                                struct mlx5dv_context_attr *attr)
{
    struct ibv_context *context = REAL(mlx5dv_open_device)(device, attr);

    verbs_adopt_context(context);
    return context;
}

EXPORTED struct ibv_cq_ex *mlx5dv_create_cq(struct ibv_context *context,
                                            struct ibv_cq_init_attr_ex *cq_attr,
                                            struct mlx5dv_cq_init_attr *mlx5_cq_attr)
{
    struct ibv_cq_init_attr_ex ours = extended_cq_attributes(cq_attr);

    return extended_adopt_cq(REAL(mlx5dv_create_cq)(context, &ours, mlx5_cq_attr)
                                 ?: REAL(mlx5dv_create_cq)(context, cq_attr, mlx5_cq_attr),
                             verbs_device(context));
}

EXPORTED int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t obj_type)
{
    int status = REAL(mlx5dv_init_obj)(obj, obj_type);

    if (!status && obj_type & MLX5DV_OBJ_QP)
        note_bypass(CALL_BYPASS_DIRECT, obj ? obj->qp.in : NULL);
    return status;
}

EXPORTED struct mlx5dv_devx_obj *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in,
                                                        size_t inlen, void *out, size_t outlen)
{
    struct mlx5dv_devx_obj *made = REAL(mlx5dv_devx_obj_create)(context, in, inlen, out, outlen);
    const uint8_t *command = in;

    if (made && inlen >= 2 && (command[0] << 8 | command[1]) == COMMAND_CREATE_QP)
        note_bypass(CALL_BYPASS_DEVX, NULL);
    return made;
}
