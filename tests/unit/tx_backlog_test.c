/* What tx concludes from the frames that a queue holds, against mlx5's rules for completions. */
#include <rte_ethdev.h>

#include "common/shm/stage.h"
#include "common/util/random.h"
#include "tests/unit/support.h"
#include "tx-engine/backlog.h"

#define COMPLETION_FRAMES 32
#define BATCHES 2000

static struct control control;
static struct nic_backlog backlog;

/* A completion is asked for at the end of a burst, once enough frames have gone without. */
static struct {
    uint32_t head, tail, asked;
    uint32_t ends[BATCHES], count, taken;
    uint64_t times_ns[BATCHES];
} nic;

static int descriptor_status(void *queue, uint16_t offset)
{
    (void)queue;
    for (int i = 0; i < 2 && nic.taken < nic.count; i++)
        if (nic.times_ns[nic.taken] <= control_now_ns(&control))
            nic.tail = nic.ends[nic.taken++];
    return offset < nic.head - nic.tail ? RTE_ETH_TX_DESC_FULL : RTE_ETH_TX_DESC_DONE;
}

/* Returns how late tx finds the frames ahead. The NIC confirms these `delay_ns` after `due_ns`. */
static uint64_t send_batch(uint32_t frames, uint64_t due_ns, uint64_t delay_ns)
{
    static struct batch batch = { .port_mask = 1, .record_count = 1 };

    batch.frame_count = frames;
    batch.records[0].time_ns = due_ns;
    uint64_t late_ns = backlog_add(&backlog, &control, 0, &batch);

    descriptor_status(NULL, 0);
    nic.head += frames;
    if (nic.head - nic.asked >= COMPLETION_FRAMES) {
        nic.ends[nic.count] = nic.asked = nic.head;
        nic.times_ns[nic.count++] = due_ns + delay_ns;
    }
    return late_ns;
}

static int open_queue(void **state)
{
    static void *queues[1];

    (void)state;
    memset(&nic, 0, sizeof(nic));
    memset(&backlog, 0, sizeof(backlog));
    control.origin_ns = monotonic_ns();
    control.ports[0].completion_frames = COMPLETION_FRAMES;
    rte_eth_fp_ops[0].txq.data = queues;
    rte_eth_fp_ops[0].tx_descriptor_status = descriptor_status;
    return 0;
}

static void a_nic_that_keeps_up_is_never_called_late(void **state)
{
    struct random random = random_stream(1, 0);

    (void)state;
    for (int i = 0; i < BATCHES; i++) {
        uint32_t frames = 1 + (uint32_t)(random_next(&random) % (i % 200 < 100 ? 8 : 40));

        assert_int_equal(send_batch(frames, control_now_ns(&control) + 500, PORT_COMPLETION_NS), 0);
        /* Now and then several completions are waiting at once. */
        control.origin_ns -= i % 12 ? random_next(&random) % 800 : 50 * NS_PER_US;
    }
}

static void a_nic_that_falls_behind_is_seen_and_not_overstated(void **state)
{
    uint64_t due_ns = control_now_ns(&control);

    (void)state;
    send_batch(COMPLETION_FRAMES, due_ns, 3600 * NS_PER_S);
    control.origin_ns -= NS_PER_MS;

    uint64_t late_ns = send_batch(1, due_ns + NS_PER_MS, 0);

    assert_in_range(late_ns, NS_PER_MS - PORT_COMPLETION_NS, control_now_ns(&control) - due_ns);
    nic.times_ns[0] = 0;
    assert_int_equal(send_batch(1, due_ns + NS_PER_MS, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_nic_that_keeps_up_is_never_called_late, open_queue),
        cmocka_unit_test_setup(a_nic_that_falls_behind_is_seen_and_not_overstated, open_queue),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
