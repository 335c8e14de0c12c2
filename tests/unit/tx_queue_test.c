/* The tx stage on a queue that, as a NIC's does, frees frames only when it is given more. */
#include <rte_ethdev.h>

#include "tests/unit/tx_fixture.h"
#include "tx-engine/batch.h"
#include "tx-engine/tx.h"

#define DESCRIPTORS 512U
#define PATIENCE_NS (20 * NS_PER_S)

static struct control control;
static struct peer_counts by_peer;
static struct {
    struct rte_ring ring;
    struct record entries[RING_ENTRIES];
} records;

static struct {
    struct rte_mbuf *held[DESCRIPTORS];
    _Atomic uint64_t taken, spoilt;
    atomic_bool paused;
} queue;

static uint16_t transmit(void *unused, struct rte_mbuf **frames, uint16_t count)
{
    (void)unused;
    if (queue.paused)
        return 0;
    for (uint16_t i = 0; i < count; i++) {
        struct rte_mbuf **place = &queue.held[queue.taken++ % DESCRIPTORS];

        if (*place) { /* a template that was written anew has lost its mark */
            queue.spoilt += template_state(*place) != TEMPLATE_OFFERED;
            template_set(*place, TEMPLATE_FREE);
        }
        *place = frames[i];
    }
    return count;
}

static void poll_until(struct stage *stage, const _Atomic uint64_t *count, uint64_t more)
{
    uint64_t wanted = *count + more, deadline_ns = monotonic_ns() + PATIENCE_NS;
    struct error err;

    while (*count < wanted) {
        uint64_t now_ns = control_now_ns(&control);

        assert_true(monotonic_ns() < deadline_ns);
        assert_true(tx_stage.poll(stage, (struct window){ now_ns, now_ns + 1 }, &err) >= 0);
    }
}

static void set_up(uint32_t threads)
{
    static void *queues[1], *callbacks[1];
    struct rte_mbuf **templates = reset_lane(&control);
    struct error err;

    assert_int_equal(compile_text(&control.plan,
                                  "role = \"np\"; duration = \"1h\";"
                                  "flows = ({ open_loop = true; rate = \"100%\"; });",
                                  "", 0, &err),
                     0);
    memset(&queue, 0, sizeof(queue));
    rte_eth_fp_ops[0].tx_pkt_burst = transmit;
    rte_eth_fp_ops[0].txq.data = queues;
    rte_eth_fp_ops[0].txq.clbk = (void *)callbacks;
    assert_int_equal(rte_ring_init(&records.ring, "r", RING_ENTRIES, RING_F_SP_ENQ), 0);
    control.slots[0].records = &records.ring;
    control.slots[0].by_peer = &by_peer;
    control.slots[0].send_core = -1;
    control.tester.tx_threads = threads;
    control.origin_ns = monotonic_ns();
    control.lease_ns = TIME_NEVER;
    control.trial.stop_ns = control.plan.duration_ns;
    control.port_count = 1;
    control.ports[0] = (struct shm_port){ .pacer = PACER_CLOCK,
                                          .has_descriptors = true,
                                          .templates[0] = templates };
}

static void sending_goes_on_after_the_port_has_refused_frames(void **state)
{
    struct stage stage = { .control = &control, .slot = &control.slots[0] };
    struct error err;

    (void)state;
    stage.recorder.stage = &stage;
    for (uint32_t threads = 1; threads <= 2; threads++) {
        set_up(threads);
        assert_int_equal(tx_stage.attach(&stage, &err), 0);
        for (enum phase phase = PHASE_LOAD; phase <= PHASE_RUN; phase++)
            assert_int_equal(tx_stage.enter(&stage, phase, &err), 0);
        for (uint64_t refused = 1; refused <= TX_TEMPLATES; refused += 3 * BATCH_MAX) {
            poll_until(&stage, &queue.taken, TX_TEMPLATES + 1);
            queue.paused = true;
            poll_until(&stage, &stage.slot->counters[COUNTER_TX_REFUSED], refused);
            queue.paused = false;
        }
        poll_until(&stage, &queue.taken, 4 * (uint64_t)TX_TEMPLATES);
        tx_stage.detach(&stage);
        assert_int_equal(queue.spoilt, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(
        sending_goes_on_after_the_port_has_refused_frames) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
