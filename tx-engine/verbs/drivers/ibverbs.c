/* Drives real NICs through libibverbs. */
#include <errno.h>
#include <glib.h>
#include <stdlib.h>

#include "common/plan/workers.h"
#include "tx-engine/verbs/drivers/adapter.h"
#include "tx-engine/verbs/drivers/memory_audit.h"

#define RECEIVES_PER_GROUP (1U << 18) /* shared out among its QPs, within the next two bounds */
#define RECEIVES_MIN 16U
#define RECEIVES_MAX 4096U
#define REAP_BURST 64

struct ibverbs_driver {
    struct stage *stage;
    const struct plan *plan;
    uint32_t adapter_count;
    struct adapter adapters[HOST_NICS_MAX];
    uint32_t next_adapter, next_cq; /* polled in turn, so that a busy CQ starves no other */
    struct ibv_qp *qps[ENDS_MAX];
    struct {
        struct ibv_cq *cq;
        uint32_t nic;
    } workers[SCENARIO_WORKERS_MAX];
};

static struct adapter *adapter_of(struct ibverbs_driver *driver, uint32_t end)
{
    return &driver->adapters[end_own(driver->plan, end)->device];
}

static struct adapter_buffer *buffer_of(struct ibverbs_driver *driver, uint32_t end)
{
    return &adapter_of(driver, end)->buffers[driver->plan->flows[end_flow(end)].group];
}

static int name_nic(const struct adapter *adapter, int status, struct error *err)
{
    if (status < 0)
        error_prefix(err, "NIC %s (%s)", adapter->conf->name, adapter->conf->device);
    return status;
}

static int open_adapters(struct stage *stage, void **self, struct error *err)
{
    struct ibverbs_driver *driver = *self = g_new0(struct ibverbs_driver, 1);
    int status = 0;

    driver->stage = stage;
    driver->plan = &stage->control->plan;
    while (status == 0 && driver->adapter_count < stage->control->nic_count) {
        uint32_t nic = driver->adapter_count++;

        status = adapter_open(&driver->adapters[nic], &stage->control->nics[nic], err);
    }
    return status;
}

static void destroy_qps(struct ibverbs_driver *driver)
{
    for (uint32_t end = 0; end < ENDS_MAX; end++) {
        if (!driver->qps[end])
            continue;
        /* The error state stops work in flight before its queues and memory go. */
        ibv_modify_qp(driver->qps[end], &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
                      IBV_QP_STATE);
        ibv_destroy_qp(driver->qps[end]);
        driver->qps[end] = NULL;
        driver_keep_working(driver->stage);
    }
    for (size_t i = 0; i < ARRAY_SIZE(driver->workers); i++)
        g_clear_pointer(&driver->workers[i].cq, ibv_destroy_cq);
}

static void close_adapters(void *self)
{
    struct ibverbs_driver *driver = self;

    destroy_qps(driver);
    for (uint32_t nic = 0; nic < driver->adapter_count; nic++)
        adapter_close(&driver->adapters[nic]);
    g_free(driver);
}

static void audit_buffers(struct ibverbs_driver *driver, const struct adapter *adapter)
{
    for (size_t group = 0; group < ARRAY_SIZE(adapter->buffers); group++) {
        const struct adapter_buffer *buffer = &adapter->buffers[group];
        struct memory_audit audit;

        if (!buffer->filled_by_us)
            continue;
        audit = memory_audit(driver->plan, buffer->bytes, buffer->mapped_bytes);
        slot_count(driver->stage->slot, COUNTER_MEMORY_GOOD_BYTES, audit.good_bytes);
        slot_count(driver->stage->slot, COUNTER_MEMORY_BAD_BYTES, audit.bad_bytes);
        driver_keep_working(driver->stage);
    }
}

static void destroy_all(void *self)
{
    struct ibverbs_driver *driver = self;

    destroy_qps(driver);
    for (uint32_t nic = 0; nic < driver->adapter_count; nic++) {
        audit_buffers(driver, &driver->adapters[nic]);
        adapter_release(&driver->adapters[nic]);
    }
}

static int size_queues(struct ibverbs_driver *driver, uint32_t end, struct ibv_qp_cap *cap,
                       struct error *err)
{
    const struct ibv_device_attr *limits = &adapter_of(driver, end)->limits;
    const struct plan_group *group = end_group(driver->plan, end);
    uint32_t most = (uint32_t)min_u64((uint32_t)limits->max_qp_wr, (uint32_t)limits->max_cqe - 1);
    uint32_t depth = group->conf.depth;

    *cap = (struct ibv_qp_cap){
        .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1
    };
    if (end_side(end) == SIDE_REQUESTER) {
        if (depth > most)
            return error_set(err, -ERANGE, "its queues hold %u messages; lower `depth` from %u",
                             most, depth);
        cap->max_send_wr = depth;
    } else if (group->conf.verb == ROCE_VERB_SEND) {
        uint64_t share = min_u64(RECEIVES_PER_GROUP / group->flow_count, RECEIVES_MAX);

        cap->max_recv_wr =
            (uint32_t)min_u64(max_u64(share, max_u64(2 * (uint64_t)depth, RECEIVES_MIN)), most);
    } else if (group->conf.verb == ROCE_VERB_READ && end_peer(driver->plan, end)->emulated &&
               depth > (uint32_t)limits->max_qp_rd_atom) {
        return error_set(err, -ERANGE, "it serves %d READs at once; lower `depth` from %u",
                         limits->max_qp_rd_atom, depth);
    }
    return 0;
}

/* Each worker has a CQ of its own. A QP that fails completes its unsignalled requests too. */
static int claim_worker_cq(struct ibverbs_driver *driver, uint32_t end, struct ibv_cq **cq,
                           struct error *err)
{
    const struct plan_group *group = end_group(driver->plan, end);
    uint32_t worker = workers_owner(driver->plan, end_flow(end));
    uint32_t nth = (worker - group->first_worker) % group->conf.workers;
    uint32_t entries = workers_qps(&group->conf, nth) * group->conf.depth;

    if (!driver->workers[worker].cq)
        driver->workers[worker].cq =
            ibv_create_cq(adapter_of(driver, end)->context, (int)entries, NULL, NULL, 0);
    driver->workers[worker].nic = end_own(driver->plan, end)->device;
    if (!(*cq = driver->workers[worker].cq))
        return error_set(err, -ENOMEM,
                         "cannot make a worker's CQ of %u entries: %s; raise `ulimit -l` or "
                         "`workers`, or lower `qps` or `depth`",
                         entries, strerror(errno));
    return 0;
}

static int make_qp(struct ibverbs_driver *driver, uint32_t end, struct ibv_qp_cap cap,
                   struct error *err)
{
    struct adapter *adapter = adapter_of(driver, end);
    bool of_worker = end_has_workers(driver->plan, end);
    struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .cap = cap, .sq_sig_all = !of_worker };
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .port_num = (uint8_t)adapter->conf->port,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
    };
    int status = of_worker ? claim_worker_cq(driver, end, &init.send_cq, err)
                           : adapter_claim_cq(adapter, cap.max_send_wr + cap.max_recv_wr,
                                              &init.send_cq, err);

    if (status < 0)
        return status;
    init.recv_cq = init.send_cq;
    driver->qps[end] = ibv_create_qp(adapter->pd, &init);
    if (!driver->qps[end])
        return error_set(err, -ENOMEM,
                         "cannot make the QP of flow %u: %s; raise `ulimit -l`, or lower `qps` "
                         "(it allows %d) or `depth`",
                         end_flow(end), strerror(errno), adapter->limits.max_qp);
    status = ibv_modify_qp(driver->qps[end], &attr,
                           IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    if (status)
        return error_set(err, -EIO, "cannot move a QP to INIT: %s", strerror(status));
    return 0;
}

static bool takes_our_payload(const struct plan *plan, uint32_t end)
{
    const struct plan_group *group = end_group(plan, end);
    enum side sink = side_other(plan_data_side(group));

    return end_side(end) == sink && end_peer(plan, end)->emulated && !group->stamped;
}

static int create_qp(void *self, uint32_t end, struct plan_binding *binding, uint32_t *receive_room,
                     struct error *err)
{
    struct ibverbs_driver *driver = self;
    const struct plan *plan = driver->plan;
    struct adapter *adapter = adapter_of(driver, end);
    struct adapter_buffer *buffer = buffer_of(driver, end);
    struct ibv_qp_cap cap;
    int status = size_queues(driver, end, &cap, err);

    if (status == 0)
        status = adapter_bind(adapter, &end_own(plan, end)->ip, plan->mtu_bytes, err);
    if (status == 0)
        status = adapter_provide_buffer(adapter, plan->flows[end_flow(end)].group,
                                        end_buffer_bytes(plan, end), err);
    if (status == 0)
        status = make_qp(driver, end, cap, err);
    if (status < 0)
        return name_nic(adapter, status, err);
    buffer->filled_by_us |= takes_our_payload(plan, end);
    *binding = (struct plan_binding){
        .vaddr = (uintptr_t)buffer->bytes,
        .qpn = driver->qps[end]->qp_num,
        .rkey = buffer->mr->rkey,
        .mac = adapter->mac,
    };
    *receive_room = cap.max_recv_wr;
    return 0;
}

static int connect_qp(void *self, uint32_t end, struct error *err)
{
    struct ibverbs_driver *driver = self;
    const struct adapter *adapter = adapter_of(driver, end);

    return name_nic(adapter, adapter_connect_qp(adapter, driver->stage, driver->qps[end], end, err),
                    err);
}

/* Every queue is as deep as the most that the stage keeps in it. */
static bool has_room(void *self)
{
    (void)self;
    return true;
}

static struct ibv_sge message_of(struct ibverbs_driver *driver, uint32_t end)
{
    const struct adapter_buffer *buffer = buffer_of(driver, end);

    return (struct ibv_sge){
        .addr = (uintptr_t)buffer->bytes,
        .length = end_buffer_bytes(driver->plan, end),
        .lkey = buffer->mr->lkey,
    };
}

static int check_post(struct ibverbs_driver *driver, uint32_t end, int status, struct error *err)
{
    if (status == 0)
        return 0;
    error_format(err, "cannot post work on flow %u: %s", end_flow(end), strerror(abs(status)));
    return name_nic(adapter_of(driver, end), -EIO, err);
}

static struct ibv_send_wr request_of(const struct ibverbs_driver *driver, uint32_t end, uint64_t id,
                                     int verb, struct ibv_sge *message)
{
    static const enum ibv_wr_opcode opcodes[REQUEST_VERBS] = {
        [REQUEST_WRITE] = IBV_WR_RDMA_WRITE,
        [REQUEST_SEND] = IBV_WR_SEND,
        [REQUEST_READ] = IBV_WR_RDMA_READ,
        [REQUEST_WRITE_IMM] = IBV_WR_RDMA_WRITE_WITH_IMM,
    };
    const struct plan_binding *peer = &end_peer(driver->plan, end)->binding;
    bool signalled = !end_has_workers(driver->plan, end) || work_is_signalled(id);

    return (struct ibv_send_wr){
        .wr_id = id,
        .sg_list = message,
        .num_sge = message->length ? 1 : 0, /* to some NICs a length of 0 means 2 GiB */
        .opcode = opcodes[verb],
        .send_flags = signalled ? IBV_SEND_SIGNALED : 0,
        .wr.rdma = { .remote_addr = peer->vaddr, .rkey = peer->rkey },
    };
}

static int post_sends(void *self, uint32_t end, const uint64_t *ids, uint32_t count,
                      uint64_t time_ns, struct error *err)
{
    struct ibverbs_driver *driver = self;
    struct ibv_sge message = message_of(driver, end);
    struct ibv_send_wr requests[SCENARIO_BATCH_MAX], *refused;

    (void)time_ns;
    for (uint32_t i = 0; i < count; i++) {
        requests[i] =
            request_of(driver, end, ids[i], end_group(driver->plan, end)->conf.verb, &message);
        requests[i].next = i + 1 < count ? &requests[i + 1] : NULL;
    }
    return check_post(driver, end, ibv_post_send(driver->qps[end], requests, &refused), err);
}

static int post_request(void *self, uint32_t end, uint64_t id, const struct request_conf *wanted,
                        uint64_t time_ns, struct error *err)
{
    struct ibverbs_driver *driver = self;
    struct ibv_sge message = message_of(driver, end);
    struct ibv_send_wr request, *refused;

    (void)time_ns;
    message.length = wanted->bytes;
    request = request_of(driver, end, id, wanted->verb, &message);
    return check_post(driver, end, ibv_post_send(driver->qps[end], &request, &refused), err);
}

static int post_receives(void *self, uint32_t end, uint32_t count, struct error *err)
{
    struct ibverbs_driver *driver = self;
    struct ibv_sge message = message_of(driver, end);
    struct ibv_recv_wr *refused;
    struct ibv_recv_wr request = {
        .wr_id = end,
        .sg_list = &message,
        .num_sge = message.length ? 1 : 0,
    };
    int status = 0;

    for (uint32_t i = 0; i < count && status == 0; i++)
        status = ibv_post_recv(driver->qps[end], &request, &refused);
    return check_post(driver, end, status, err);
}

static int reap_cq(struct ibverbs_driver *driver, uint32_t nic, struct ibv_cq *cq,
                   struct nic_completion *completions, uint32_t room, struct error *err)
{
    struct ibv_wc done[REAP_BURST];
    int count = ibv_poll_cq(cq, (int)min_u64(room, REAP_BURST), done);
    uint64_t now_ns = count > 0 ? control_now_ns(driver->stage->control) : 0;

    if (count < 0)
        return name_nic(&driver->adapters[nic], error_set(err, -EIO, "cannot poll a CQ"), err);
    for (int i = 0; i < count; i++) {
        /* A failed completion has no valid opcode or length. */
        completions[i] = (struct nic_completion){
            .time_ns = now_ns,
            .id = done[i].wr_id,
            .bytes = done[i].status == IBV_WC_SUCCESS ? done[i].byte_len : 0,
            .nic = (uint8_t)nic,
            .status = (uint8_t)done[i].status,
            .receive = end_side(work_end(done[i].wr_id)) == SIDE_RESPONDER,
        };
    }
    return count;
}

static int reap(void *self, struct nic_completion *completions, uint32_t room, struct error *err)
{
    struct ibverbs_driver *driver = self;

    for (uint32_t turn = 0; turn <= driver->adapter_count; turn++) {
        uint32_t nic = driver->next_adapter;
        const struct adapter *adapter = &driver->adapters[nic];

        while (driver->next_cq < adapter->cq_count) {
            int count =
                reap_cq(driver, nic, adapter->cqs[driver->next_cq++], completions, room, err);

            if (count != 0)
                return count;
        }
        driver->next_cq = 0;
        driver->next_adapter = nic + 1 < driver->adapter_count ? nic + 1 : 0;
    }
    return 0;
}

static int reap_worker(void *self, uint32_t worker, struct nic_completion *completions,
                       uint32_t room, struct error *err)
{
    struct ibverbs_driver *driver = self;
    struct ibv_cq *cq = driver->workers[worker].cq; /* one that only shares a QP has none */

    return cq ? reap_cq(driver, driver->workers[worker].nic, cq, completions, room, err) : 0;
}

const struct driver_ops driver_ibverbs = {
    .open = open_adapters,
    .close = close_adapters,
    .create = create_qp,
    .has_room = has_room,
    .connect = connect_qp,
    .post_sends = post_sends,
    .post_request = post_request,
    .post_receives = post_receives,
    .destroy_all = destroy_all,
    .reap = reap,
    .reap_worker = reap_worker,
};
