/* The model between real rings and pools. */
#include <rte_eal.h>
#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>
#include <rte_ring.h>

#include "common/shm/template_state.h"
#include "primary/model/model.h"
#include "tests/unit/model_rig.h"

#define LANES 2U
#define RX_RING_FRAMES 4U
#define ROUND_TRIP_NS 2596U

static struct control control;
static struct model *model;
static struct rte_mbuf *templates[63];
static struct error err;

static struct rte_ring *make_ring(const char *name, unsigned element_bytes, unsigned count)
{
    return rte_ring_create_elem(name, element_bytes, count, SOCKET_ID_ANY, RING_F_EXACT_SZ);
}

static struct rte_mempool *make_pool(const char *name, unsigned count)
{
    return rte_pktmbuf_pool_create(name, count, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
}

static int set_up(void **state)
{
    char *arguments[] = { "model_edge_test", "--no-huge",     "--no-shconf", "--no-pci",
                          "--no-telemetry",  "--log-level=1", "-m",          "32" };
    struct shm_timestamps *stamps = &control.timestamps;

    (void)state;
    if (rte_eal_init(ARRAY_SIZE(arguments), arguments) < 0 ||
        rte_mbuf_dyn_rx_timestamp_register(&stamps->offset, &stamps->rx_flag) ||
        rte_mbuf_dyn_tx_timestamp_register(NULL, &stamps->tx_flag))
        return -1;
    control.port_count = 1;
    control.nic_count = ARRAY_SIZE(rig.nics);
    control.tester.lanes = LANES;
    control.nic_commands = make_ring("commands", sizeof(struct nic_command), 8);
    control.nic_completions = make_ring("completions", sizeof(struct nic_completion), 1);
    template_pool_create("templates", templates, ARRAY_SIZE(templates), false, SOCKET_ID_ANY);
    for (uint32_t lane = 0; lane < LANES; lane++) {
        control.ports[0].to_model[lane] = make_ring(lane ? "to1" : "to0", sizeof(void *), 64);
        control.ports[0].from_model[lane] =
            make_ring(lane ? "from1" : "from0", sizeof(void *), RX_RING_FRAMES);
        control.ports[0].rx_pools[lane] = make_pool(lane ? "rx1" : "rx0", lane ? 2 : 63);
    }
    model = model_open(&control);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    model_close(model);
    return rte_eal_cleanup();
}

static void command(struct nic_command nic_command)
{
    assert_int_equal(rte_ring_enqueue_elem(control.nic_commands, &nic_command, sizeof(nic_command)),
                     0);
}

/* One flow on each lane. */
static void load(void)
{
    rig_reset(ROLE_NP);
    for (uint8_t lane = 0; lane < LANES; lane++) {
        rig_flow(lane)->end[SIDE_REQUESTER].lane = lane;
        command(rig_connect_command(lane, SIDE_RESPONDER));
    }
    control.plan = rig.plan;
    assert_int_equal(model_load(model, &rig.conf, &(struct error){ "" }), 0);
    model_take_commands(model);
}

static uint64_t *timestamp_of(struct rte_mbuf *mbuf)
{
    return RTE_MBUF_DYNFIELD(mbuf, (size_t)control.timestamps.offset, uint64_t *);
}

static struct rte_mbuf *hand_over(uint32_t lane, struct roce_header header, uint64_t time_ns)
{
    static size_t next;
    struct rte_mbuf *mbuf = templates[next++ % ARRAY_SIZE(templates)];

    assert_true(template_is_free(mbuf));
    template_set(mbuf, TEMPLATE_PREPARED);
    mbuf->pkt_len =
        rig_build(rte_pktmbuf_mtod(mbuf, uint8_t *), lane, SIDE_REQUESTER, header, ROCE_ECT0, 0);
    mbuf->data_len = (uint16_t)mbuf->pkt_len;
    mbuf->ol_flags = time_ns == TIME_NEVER ? 0 : control.timestamps.tx_flag;
    *timestamp_of(mbuf) = time_ns;
    assert_int_equal(rte_ring_enqueue(control.ports[0].to_model[lane], mbuf), 0);
    return mbuf;
}

/* The RX timestamp of the lane's next frame, or TIME_NEVER. */
static uint64_t receive_ns(uint32_t lane)
{
    uint64_t time_ns;
    void *object;
    struct rte_mbuf *mbuf;

    if (rte_ring_dequeue(control.ports[0].from_model[lane], &object))
        return TIME_NEVER;
    mbuf = object;
    assert_true(mbuf->ol_flags & control.timestamps.rx_flag);
    time_ns = *timestamp_of(mbuf);
    rte_pktmbuf_free(mbuf);
    return time_ns;
}

static void run(uint64_t from_ns, uint64_t until_ns)
{
    assert_int_equal(model_run(model, from_ns, until_ns, &err), 0);
}

static void releases_a_template_and_answers_on_its_lane(void **state)
{
    struct rte_mbuf *template;

    (void)state;
    load();
    template = hand_over(1, rig_write(0, true), 30 * US);
    hand_over(0, rig_write(0, true), TIME_NEVER);
    run(10 * US, 9 * US + ROUND_TRIP_NS);
    assert_true(template_is_free(template));
    assert_int_equal(receive_ns(0), TIME_NEVER);
    run(9 * US + ROUND_TRIP_NS, 9 * US + ROUND_TRIP_NS + 1);
    assert_int_equal(receive_ns(0), 10 * US + ROUND_TRIP_NS);
    run(model_wake_ns(model), 100 * US);
    assert_int_equal(receive_ns(0), TIME_NEVER);
    assert_int_equal(receive_ns(1), 30 * US + ROUND_TRIP_NS);
    assert_int_equal(model_wake_ns(model), TIME_NEVER);
}

/* Lane 0 runs out of ring, and lane 1 out of pool. */
static void holds_frames_while_there_is_no_room(void **state)
{
    (void)state;
    for (uint32_t lane = 0; lane < LANES; lane++) {
        uint32_t received = 0;
        uint64_t time_ns;

        load();
        for (uint32_t i = 0; i < 20; i++)
            hand_over(lane, rig_write(i, true), i * US);
        for (run(0, 50 * US); received < 20; run(50 * US, 50 * US)) {
            assert_false(rte_ring_empty(control.ports[0].from_model[lane]));
            assert_int_equal(model_wake_ns(model),
                             received < (lane ? 18 : 16) ? 50 * US : TIME_NEVER);
            while ((time_ns = receive_ns(lane)) != TIME_NEVER)
                assert_int_equal(time_ns, received++ * US + ROUND_TRIP_NS);
        }
    }
}

static void holds_completions_likewise(void **state)
{
    struct nic_completion completion;

    (void)state;
    load();
    command((struct nic_command){ .kind = NIC_POST_RECEIVE, .nic = RIG_RECEIVER, .count = 3 });
    for (uint32_t i = 0; i < 3; i++)
        hand_over(0, (struct roce_header){ .opcode = ROCE_SEND_ONLY, .psn = i, .payload_bytes = i },
                  0);
    for (uint32_t i = 0; i < 3; i++) {
        run(i ? 50 * US : 0, 50 * US);
        assert_int_equal(model_wake_ns(model), i < 2 ? 50 * US : TIME_NEVER);
        assert_int_equal(
            rte_ring_dequeue_elem(control.nic_completions, &completion, sizeof(completion)), 0);
        assert_int_equal(completion.bytes, i);
    }
}

static void a_new_trial_forgets_the_last_ones_frames(void **state)
{
    (void)state;
    hand_over(0, rig_write(0, true), 0);
    load();
    run(0, 50 * US);
    assert_int_equal(receive_ns(0), TIME_NEVER);
    for (size_t i = 0; i < ARRAY_SIZE(templates); i++)
        assert_true(template_is_free(templates[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(releases_a_template_and_answers_on_its_lane),
        cmocka_unit_test(holds_frames_while_there_is_no_room),
        cmocka_unit_test(holds_completions_likewise),
        cmocka_unit_test(a_new_trial_forgets_the_last_ones_frames),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
