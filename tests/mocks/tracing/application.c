/*
 * An application to trace, on the stand-in or on a real device. It loads libibverbs as NCCL does.
 * Each thread WRITEs on a pair of QPs of its own, in calls of `batch` with the last signalled.
 *
 *     application [count=N] [size=N] [batch=N] [threads=N] [extended=1] [refused=1] [direct=1]
 *                 [fork=1] [exec=1] [kill=SIGNAL] [wait=1] [time=1] [rounds=N]
 *                 [spin=MICROSECONDS] [compute=MICROSECONDS] [arm=1]
 */
#include <dlfcn.h>
#include <infiniband/mlx5dv.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#undef ibv_reg_mr
#define BATCH_MAX 16
#define THREADS_MAX 64
#define ROUND_PAUSE_US 20000 /* in which the writer catches up */
#define GID_INDEX 1
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
#define VERB(name, version) ((__typeof__(&(name)))needed(dlvsym(library, #name, version), #name))

static void *library;
static char **words;

struct connection {
    struct ibv_qp *qp;
    struct ibv_qp_ex *extended_qp;
    struct ibv_cq *cq;
    struct ibv_mr *mr;
};

static void *needed(void *pointer, const char *what)
{
    if (!pointer) {
        fprintf(stderr, "application: no %s\n", what);
        exit(9);
    }
    return pointer;
}

static long setting(const char *name, long otherwise)
{
    for (char **word = words; *word; word++)
        if (!strncmp(*word, name, strlen(name)) && (*word)[strlen(name)] == '=')
            return strtol(*word + strlen(name) + 1, NULL, 10);
    return otherwise;
}

static void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer)
{
    struct ibv_qp_attr attr = {
        .path_mtu = IBV_MTU_2048,
        .dest_qp_num = peer->qp_num,
        .port_num = 1,
        .qp_access_flags = ACCESS,
        .timeout = 20,
        .retry_cnt = 7,
        .ah_attr = { .grh = { .sgid_index = GID_INDEX, .hop_limit = 64, .traffic_class = 26 << 2 },
                     .is_global = 1,
                     .port_num = 1 }
    };
    const int masks[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                          IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                              IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                          IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                              IBV_QP_MAX_QP_RD_ATOMIC };

    VERB(ibv_query_gid, "IBVERBS_1.1")(qp->context, 1, GID_INDEX, &attr.ah_attr.grh.dgid);
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        needed(VERB(ibv_modify_qp,
                    "IBVERBS_1.1")(qp, &attr, IBV_QP_STATE | masks[attr.qp_state - IBV_QPS_INIT])
                   ? NULL
                   : qp,
               "connection");
}

static struct connection open_connection(struct ibv_context *context)
{
    size_t size = (size_t)setting("size", 4096);
    struct ibv_pd *pd = needed(VERB(ibv_alloc_pd, "IBVERBS_1.1")(context), "PD");
    bool extended = setting("extended", 0);
    struct connection own = {
        .cq =
            needed(extended ? ibv_cq_ex_to_cq(ibv_create_cq_ex(
                                  context, &(struct ibv_cq_init_attr_ex){ .cqe = BATCH_MAX }))
                            : VERB(ibv_create_cq, "IBVERBS_1.1")(context, BATCH_MAX, NULL, NULL, 0),
                   "CQ"),
        .mr = needed(
            VERB(ibv_reg_mr, "IBVERBS_1.1")(pd, memset(malloc(size), 'P', size), size, ACCESS),
            "MR"),
    };
    struct ibv_qp_init_attr_ex attr = { .send_cq = own.cq,
                                        .recv_cq = own.cq,
                                        .cap = { 2 * BATCH_MAX, 1, 1, 1, 0 },
                                        .qp_type = IBV_QPT_RC,
                                        .comp_mask =
                                            IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                        .pd = pd,
                                        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE };
    struct ibv_qp *pair[2];

    for (int i = 0; i < 2; i++)
        pair[i] = needed(
            extended ? verbs_get_ctx(context)->create_qp_ex(context, &attr)
                     : VERB(ibv_create_qp, "IBVERBS_1.1")(pd, (struct ibv_qp_init_attr *)&attr),
            "QP");
    own.qp = pair[0];
    own.extended_qp = extended ? VERB(ibv_qp_to_qp_ex, "IBVERBS_1.6")(own.qp) : NULL;
    connect_qp(pair[0], pair[1]);
    connect_qp(pair[1], pair[0]);
    if (setting("direct", 0))
        VERB(mlx5dv_init_obj, "MLX5_1.2")(&(struct mlx5dv_obj){ .qp.in = pair[1] }, MLX5DV_OBJ_QP);
    return own;
}

static void write_extended(const struct connection *own, const struct ibv_send_wr *request)
{
    struct ibv_cq_ex *cq = (struct ibv_cq_ex *)own->cq;

    ibv_wr_start(own->extended_qp);
    for (; request; request = request->next) {
        own->extended_qp->wr_id = request->wr_id;
        own->extended_qp->wr_flags = request->send_flags;
        ibv_wr_rdma_write(own->extended_qp, request->wr.rdma.rkey, request->wr.rdma.remote_addr);
        ibv_wr_set_sge(own->extended_qp, request->sg_list->lkey, request->sg_list->addr,
                       request->sg_list->length);
    }
    needed(ibv_wr_complete(own->extended_qp) ? NULL : cq, "post");
    while (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
        continue;
    needed(cq->status ? NULL : cq, "success");
    ibv_end_poll(cq);
}

static void write_classic(const struct connection *own, struct ibv_send_wr *request)
{
    struct ibv_send_wr *refused;
    struct ibv_wc done;

    needed(ibv_post_send(own->qp, request, &refused) ? NULL : request, "post");
    while (!ibv_poll_cq(own->cq, 1, &done))
        continue;
    needed(done.status ? NULL : request, "success");
}

/*
 * The stand-in completes at once, so this polls the CQ of `idle`. It finds a third CQ empty, spins,
 * and computes, before it takes the completion. With `refused` it spins on a full send queue.
 */
static void write_and_wait(const struct connection *own, struct ibv_send_wr *request)
{
    struct connection drained = open_connection(own->qp->context);
    struct connection idle = open_connection(own->qp->context);
    struct ibv_send_wr *refused, excess = { .sg_list = &(struct ibv_sge){ .length = 13 } };
    long spin = setting("spin", 0);
    struct ibv_wc done;

    ibv_post_send(own->qp, request, &refused);
    ibv_poll_cq(drained.cq, 1, &done);
    for (int turn = 0; turn < 4; turn++) {
        if (spin)
            usleep((useconds_t)spin / 4);
        if (setting("refused", 0))
            ibv_post_send(own->qp, &excess, &refused);
        ibv_poll_cq(idle.cq, 1, &done);
    }
    if (setting("arm", 0))
        ibv_req_notify_cq(idle.cq, 0);
    if (!spin)
        usleep((useconds_t)setting("compute", 0));
    ibv_poll_cq(own->cq, 1, &done);
}

static void *work(void *context)
{
    struct connection own = open_connection(context);
    struct ibv_sge data = { (uintptr_t)own.mr->addr, (uint32_t)own.mr->length, own.mr->lkey };
    long count = setting("count", 100), batch = setting("batch", 1);
    struct ibv_send_wr requests[BATCH_MAX] = { 0 }, *refused;
    struct timespec times[2];

    for (long i = 0; i < batch; i++)
        requests[i] = (struct ibv_send_wr){ .wr_id = (uint64_t)i,
                                            .next = i + 1 < batch ? &requests[i + 1] : NULL,
                                            .sg_list = &data,
                                            .num_sge = 1,
                                            .opcode = IBV_WR_RDMA_WRITE,
                                            .send_flags = i + 1 < batch ? 0 : IBV_SEND_SIGNALED,
                                            .wr.rdma = { data.addr, own.mr->rkey } };
    if (setting("wait", 0)) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &times[0]);
    for (long round = setting("rounds", 1); round--; usleep(round ? ROUND_PAUSE_US : 0))
        for (long sent = 0; sent < count; sent += batch)
            if (own.extended_qp)
                write_extended(&own, requests);
            else
                write_classic(&own, requests);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &times[1]);
    if (setting("spin", 0) || setting("compute", 0))
        write_and_wait(&own, requests);
    if (setting("refused", 0)) {
        requests[batch - 1].sg_list = &(struct ibv_sge){ .length = 13 };
        needed(ibv_post_send(own.qp, requests, &refused) ? refused : NULL, "refusal");
    }
    if (setting("time", 0))
        printf("%ld\n", (times[1].tv_sec - times[0].tv_sec) * 1000000000 + times[1].tv_nsec -
                            times[0].tv_nsec);
    return NULL;
}

static void work_in_threads(void)
{
    struct ibv_device **devices = needed(VERB(ibv_get_device_list, "IBVERBS_1.1")(NULL), "devices");
    struct ibv_context *context =
        needed(VERB(ibv_open_device, "IBVERBS_1.1")(needed(*devices, "device")), "context");
    pthread_t threads[THREADS_MAX];
    long count = setting("threads", 0);

    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, context);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    if (!count)
        work(context);
}

int main(int argc, char **argv)
{
    (void)argc;
    words = argv + 1;
    library = needed(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL), "libibverbs");
    /* Asked from here, the next definition is the tracer's, as the first is. */
    needed(dlsym(RTLD_NEXT, "dlvsym") == dlsym(RTLD_DEFAULT, "dlvsym") ? library : NULL,
           "sound RTLD_NEXT");
    needed(dlsym(RTLD_DEFAULT, "ucp_put_nbx") ? NULL : library, "absence of UCX");
    work_in_threads();
    if (setting("fork", 0) && !fork()) {
        work_in_threads();
        return 0;
    }
    wait(NULL);
    if (setting("exec", 0))
        execl(argv[0], argv[0], NULL);
    raise((int)setting("kill", 0));
    return 0;
}
