/* Drives the model's NICs through their command and completion rings. */
#include "tx-engine/verbs/drivers/driver.h"

#include <errno.h>
#include <glib.h>

#include <rte_ring.h>

#define QPN_RANGES 127U /* of ENDS_MAX numbers each, within 24 bits */
#define RECEIVE_ROOM (1U << 20)
#define FIRST_RKEY 0x1000U
#define BUFFER_SPACING (UINT64_C(1) << 32)

struct model_driver {
    struct control *control;
    uint64_t last_command_ns;
    uint32_t qp_counts[HOST_NICS_MAX];
};

static int open_rings(struct stage *stage, void **self, struct error *err)
{
    struct model_driver *driver = *self = g_new0(struct model_driver, 1);

    (void)err;
    driver->control = stage->control;
    return 0;
}

static int create_qp(void *self, uint32_t end, struct plan_binding *binding, uint32_t *receive_room,
                     struct error *err)
{
    struct model_driver *driver = self;
    const struct plan *plan = &driver->control->plan;
    uint32_t nic = end_own(plan, end)->device;
    uint32_t group = plan->flows[end_flow(end)].group;

    (void)err;
    *binding = (struct plan_binding){
        .qpn = model_nic_first_qpn(nic, driver->control->model_host.alike_nics) +
               plan->trial % QPN_RANGES * ENDS_MAX + driver->qp_counts[nic]++,
        .rkey = FIRST_RKEY + group,
        .vaddr = (group + 1) * BUFFER_SPACING,
        .mac = model_nic_mac(nic),
    };
    *receive_room = RECEIVE_ROOM;
    return 0;
}

static bool has_room(void *self)
{
    struct model_driver *driver = self;

    return !rte_ring_full(driver->control->nic_commands);
}

static int submit(struct model_driver *driver, struct nic_command *command)
{
    command->time_ns = max_u64(command->time_ns, driver->last_command_ns);
    driver->last_command_ns = command->time_ns;
    return rte_ring_sp_enqueue_elem(driver->control->nic_commands, command, sizeof(*command));
}

static int submit_for_end(struct model_driver *driver, uint32_t end, struct nic_command *command,
                          struct error *err)
{
    const struct plan_end *own = end_own(&driver->control->plan, end);

    command->qpn = own->binding.qpn;
    command->nic = own->device;
    if (submit(driver, command) < 0)
        return error_set(err, -ENOBUFS, "the model's command ring overflowed");
    return 0;
}

static int connect_qp(void *self, uint32_t end, struct error *err)
{
    struct model_driver *driver = self;
    const struct plan *plan = &driver->control->plan;
    const struct flow_conf *conf = &end_group(plan, end)->conf;
    const struct plan_binding *peer = &end_peer(plan, end)->binding;
    struct nic_command command = {
        .kind = NIC_CONNECT,
        .id = end,
    };

    command.connect = (struct nic_connect){
        .path = plan_path(plan, end_flow(end), end_side(end)),
        .peer_qpn = peer->qpn,
        .send_psn = end_send_psn(plan, end),
        .receive_psn = end_receive_psn(plan, end),
        .mtu_bytes = plan->mtu_bytes,
        .rkey = end_own(plan, end)->binding.rkey,
        .peer_rkey = peer->rkey,
        .peer_vaddr = peer->vaddr,
        .reads = conf->depth,
        .ack_timeout = (uint8_t)conf->ack_timeout,
        .retries = (uint8_t)conf->retries,
        .rnr_timer = (uint8_t)conf->rnr_timer,
    };
    return submit_for_end(driver, end, &command, err);
}

static int post_sends(void *self, uint32_t end, const uint64_t *ids, uint32_t count,
                      uint64_t time_ns, struct error *err)
{
    struct model_driver *driver = self;
    const struct flow_conf *conf = &end_group(&driver->control->plan, end)->conf;
    struct nic_command command = {
        .kind = NIC_POST_SEND,
        .time_ns = time_ns,
        .send = { .verb = (uint32_t)conf->verb, .bytes = conf->message_bytes },
    };
    int status = 0;

    for (uint32_t i = 0; i < count && status == 0; i++) {
        command.id = ids[i];
        status = submit_for_end(driver, end, &command, err);
    }
    return status;
}

/* To the model, a WRITE with immediate data is a SEND: it takes a receive. */
static int post_request(void *self, uint32_t end, uint64_t id, const struct request_conf *request,
                        uint64_t time_ns, struct error *err)
{
    uint32_t verb = request_notifies(request->verb) ? ROCE_VERB_SEND : (uint32_t)request->verb;
    struct nic_command command = {
        .kind = NIC_POST_SEND, .time_ns = time_ns, .id = id, .send = { verb, request->bytes }
    };

    return submit_for_end(self, end, &command, err);
}

static int post_receives(void *self, uint32_t end, uint32_t count, struct error *err)
{
    struct nic_command command = { .kind = NIC_POST_RECEIVE, .id = end, .count = count };

    return submit_for_end(self, end, &command, err);
}

static void destroy_all(void *self)
{
    struct model_driver *driver = self;

    submit(driver, &(struct nic_command){ .kind = NIC_CLOSE_ALL });
    memset(driver->qp_counts, 0, sizeof(driver->qp_counts));
}

static int reap(void *self, struct nic_completion *completions, uint32_t room, struct error *err)
{
    struct model_driver *driver = self;

    (void)err;
    return (int)rte_ring_sc_dequeue_burst_elem(driver->control->nic_completions, completions,
                                               sizeof(*completions), room, NULL);
}

const struct driver_ops driver_model = {
    .open = open_rings,
    .close = g_free,
    .create = create_qp,
    .has_room = has_room,
    .connect = connect_qp,
    .post_sends = post_sends,
    .post_request = post_request,
    .post_receives = post_receives,
    .destroy_all = destroy_all,
    .reap = reap,
};
