/* The workers' threads, on a NIC that completes only as much as each test allows. */
#include "tests/unit/plan_support.h"

#include <errno.h>
#include <unistd.h>

#include <rte_ring.h>

#include "common/plan/workers.h"
#include "tx-engine/verbs/workers/pool.h"

#define RING_RECORDS 65536U
#define REQUESTS_MAX 4096U
#define PATIENCE_NS (120 * NS_PER_S) /* only so that a hang ends */

struct fake_nic {
    pthread_mutex_t lock;
    uint32_t allowed; /* completions of each worker's CQ */
    uint32_t refuse_after;
    _Atomic uint32_t posted;
    struct {
        uint32_t head, tail;
        uint64_t ids[REQUESTS_MAX];
    } cqs[8];
};

static struct rig {
    struct control *control;
    struct stage stage;
    struct fake_nic *nic;
    struct worker_pool *pool;
} rig;

static int post_sends(void *self, uint32_t end, const uint64_t *ids, uint32_t count,
                      uint64_t time_ns, struct error *err)
{
    struct fake_nic *nic = self;
    uint32_t owner = workers_owner(&rig.control->plan, end_flow(end));

    (void)time_ns;
    if (nic->posted >= nic->refuse_after)
        return error_set(err, -EIO, "the NIC is gone");
    pthread_mutex_lock(&nic->lock);
    for (uint32_t i = 0; i < count; i++)
        if (work_is_signalled(ids[i]))
            nic->cqs[owner].ids[nic->cqs[owner].tail++ % REQUESTS_MAX] = ids[i];
    nic->posted += count;
    pthread_mutex_unlock(&nic->lock);
    return 0;
}

static int reap_worker(void *self, uint32_t worker, struct nic_completion *completions,
                       uint32_t room, struct error *err)
{
    struct fake_nic *nic = self;
    uint32_t count = 0;

    (void)err;
    pthread_mutex_lock(&nic->lock);
    while (count < room && nic->cqs[worker].head < min_u64(nic->cqs[worker].tail, nic->allowed))
        completions[count++] = (struct nic_completion){
            .id = nic->cqs[worker].ids[nic->cqs[worker].head++ % REQUESTS_MAX]
        };
    pthread_mutex_unlock(&nic->lock);
    if (!count)
        usleep(100);
    return (int)count;
}

static const struct driver_ops fake_ops = { .post_sends = post_sends, .reap_worker = reap_worker };

static void start(const char *flows, uint32_t allowed, uint32_t refuse_after)
{
    size_t ring_bytes = (size_t)rte_ring_get_memsize_elem(sizeof(struct record), RING_RECORDS);
    struct control *control = rig.control = aligned_alloc(64, sizeof(*control));
    struct error err;
    char text[256];

    memset(control, 0, offsetof(struct control, nic_bindings));
    snprintf(text, sizeof(text), SCENARIO("e2e", "flows = ({ message = 64; %s });"), flows);
    assert_int_equal(compile_text(&control->plan, text, "", 0, &err), 0);
    control->origin_ns = monotonic_ns();
    control->trial.stop_ns = control->lease_ns = TIME_NEVER;
    control->slot_count = SLOTS_MAX;
    control->slots->records = aligned_alloc(64, ring_bytes);
    rte_ring_init(control->slots->records, "records", RING_RECORDS, RING_F_SP_ENQ | RING_F_SC_DEQ);
    rig.stage = (struct stage){ .control = control, .slot = control->slots };
    rig.stage.recorder.stage = &rig.stage;
    rig.nic = calloc(1, sizeof(*rig.nic));
    pthread_mutex_init(&rig.nic->lock, NULL);
    rig.nic->allowed = allowed;
    rig.nic->refuse_after = refuse_after;
    rig.pool = worker_pool_open(&rig.stage, &fake_ops, rig.nic);
    assert_int_equal(worker_pool_arm(rig.pool, &err), 0);
    worker_pool_run(rig.pool, control_now_ns(control));
}

static int poll_until(enum counter counter, uint64_t count, struct error *err)
{
    int status = 0;

    while (status >= 0 && rig.stage.slot->counters[counter] < count) {
        uint64_t now_ns = control_now_ns(rig.control);

        assert_true(now_ns < PATIENCE_NS);
        status = worker_pool_poll(rig.pool, (struct window){ now_ns, now_ns + 1 }, err);
        usleep(100);
    }
    return status < 0 ? status : 0;
}

/* The NIC goes at once, as the QPs do, so the sanitizers see any thread that outlives the close. */
static void stop_and_expect(uint64_t posts, uint64_t completions)
{
    uint64_t last_ns = 0, submits = 0, completed[8] = { 0 };
    struct record record;

    worker_pool_close(rig.pool);
    assert_int_equal(rig.nic->posted, posts);
    free(rig.nic);
    while (!rte_ring_sc_dequeue_elem(rig.stage.slot->records, &record, sizeof(record))) {
        assert_true(record.time_ns >= last_ns);
        last_ns = record.time_ns;
        submits += record.kind == RECORD_SUBMIT;
        if (record.kind == RECORD_VERBS && record.opcode == VERBS_COMPLETED)
            assert_int_equal(record.psn, completed[record.flow]++);
    }
    assert_int_equal(submits, posts);
    assert_int_equal(rig.stage.slot->counters[COUNTER_VERBS_POSTS], posts);
    assert_int_equal(rig.stage.slot->counters[COUNTER_VERBS_COMPLETIONS], completions);
    free(rig.stage.slot->records);
    free(rig.control);
}

static void stopping_with_requests_in_flight_records_them_all(void **state)
{
    static const struct {
        const char *flows;
        uint32_t completions, in_flight;
    } cases[] = {
        { "workers = 1; depth = 8;", 10, 8 },
        { "workers = 4; qps = 4; depth = 16; batch = 4; signal_every = 2;", 4 * 10 * 2, 4 * 16 },
        { "workers = 4; qps = 1; depth = 16;", 10, 16 },
        { "workers = 2; qps = 2; depth = 32; open_loop = true;", 2 * 10, 2 * 32 },
    };
    struct error err;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        uint32_t posts = cases[i].completions + cases[i].in_flight;

        start(cases[i].flows, 10, UINT32_MAX);
        assert_int_equal(poll_until(COUNTER_VERBS_POSTS, posts, &err), 0);
        stop_and_expect(posts, cases[i].completions);
    }
}

static void a_last_message_is_signalled_out_of_turn(void **state)
{
    struct error err;

    (void)state;
    start("workers = 3; qps = 2; depth = 8; signal_every = 8; messages = 21;", UINT32_MAX,
          UINT32_MAX);
    assert_int_equal(poll_until(COUNTER_VERBS_COMPLETIONS, 42, &err), 0);
    stop_and_expect(42, 42);
}

static void a_refused_post_reaches_the_stage(void **state)
{
    struct error err;

    (void)state;
    start("workers = 1; depth = 8;", 0, 5);
    assert_int_equal(poll_until(COUNTER_VERBS_POSTS, 8, &err), -EIO);
    assert_string_equal(err.text, "the NIC is gone");
    stop_and_expect(5, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stopping_with_requests_in_flight_records_them_all),
        cmocka_unit_test(a_last_message_is_signalled_out_of_turn),
        cmocka_unit_test(a_refused_post_reaches_the_stage),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
