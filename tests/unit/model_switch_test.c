/* The model's switch and links, alone and between NICs. */
#include "tests/unit/model_rig.h"

static void add_senders(enum role role, uint8_t senders, uint32_t qps)
{
    rig_reset(role);
    for (uint8_t sender = 0; sender < senders; sender++)
        for (uint32_t qp = 0; qp < qps; qp++)
            rig_flow(sender);
}

static void offer_line_rate(void)
{
    rig_start();
    for (uint32_t flow = 0; flow < rig.plan.flow_count; flow++)
        rig_offer(flow, 10000, LINE_GAP_NS, ROCE_ECT0);
    rig_run(10000 * LINE_GAP_NS);
}

static double settled_gbps(uint32_t flow)
{
    return rig_gbps(flow, 200 * US, TIME_NEVER);
}

static double marked_share(uint32_t from, uint32_t until)
{
    uint32_t marked = 0;

    for (uint32_t i = from; i < until; i++)
        marked += (rig.log[i].tos & ROCE_CE) == ROCE_CE;
    return (double)marked / (until - from);
}

static void a_filler_takes_time_on_the_first_link_only(void **state)
{
    static const uint8_t filler[1226] = { 0x01, 0x80, 0xc2, 0, 0, 0x0f };

    (void)state;
    add_senders(ROLE_CP, 1, 1);
    rig_start();
    fabric_send(rig.fabric, 0, 0, filler, sizeof(filler), 5 * US, NULL);
    rig_send(0, SIDE_REQUESTER, rig_write(0, false), ROCE_ECT0, 5 * US);
    rig_run(50 * US);
    assert_int_equal(rig.count, 1);
    assert_int_equal(rig.log[0].time_ns, 5100 + 2000 + 2 * WRITE_WIRE_BYTES * 8 / 100);
    assert_int_equal(rig.log[0].stamp, 5 * US);
}

/* 3000 packets at line rate into a slow port: the queue fills at once, then drains. */
static void burst(enum mark_point point, enum roce_ecn ecn)
{
    add_senders(ROLE_CP, 1, 1);
    rig.conf.params.cp = (struct cp_params){ .rate_bps = GBPS / 100,
                                             .buffer_bytes = 2999 * WRITE_WIRE_BYTES - 1,
                                             .kmin_bytes = 500 * WRITE_WIRE_BYTES,
                                             .kmax_bytes = 2500 * WRITE_WIRE_BYTES,
                                             .pmax = 0.6,
                                             .mark_point = point };
    rig_start();
    rig_offer(0, 3000, 0, ecn);
    rig_run(10 * NS_PER_S);
    assert_int_equal(rig.count, 2999);
    assert_near(rig_gbps(0, 0, TIME_NEVER), 0.01, 1e-6);
}

static void marks_by_the_depth_found_or_left_behind(void **state)
{
    (void)state;
    burst(MARK_ENQUEUE, ROCE_ECT1);
    assert_near(marked_share(0, 502), 0, 0);
    assert_near(marked_share(502, 1502), 0.15, 0.04);
    assert_near(marked_share(1502, 2502), 0.45, 0.05);
    assert_near(marked_share(2502, 2999), 1, 0);
    burst(MARK_DEQUEUE, ROCE_ECT0);
    assert_near(marked_share(1, 498), 1, 0);
    assert_near(marked_share(498, 1498), 0.45, 0.05);
    assert_near(marked_share(2498, 2999), 0, 0);
    burst(MARK_DEQUEUE, ROCE_NOT_ECT);
    assert_near(marked_share(0, 2999), 0, 0);
}

static void voq_shares_by_ingress_group(void **state)
{
    (void)state;
    for (int scheduler = SCHEDULER_FIFO; scheduler <= SCHEDULER_VOQ; scheduler++) {
        add_senders(ROLE_CP, 3, 1);
        rig.conf.params.cp.scheduler = scheduler;
        rig.conf.params.cp.buffer_bytes = 100000;
        offer_line_rate();
        assert_near(settled_gbps(0), scheduler == SCHEDULER_VOQ ? 25 : 33.3, 1.5);
        assert_near(settled_gbps(2), scheduler == SCHEDULER_VOQ ? 50 : 33.3, 1.5);
    }
}

static void classes_share_by_weight_behind_the_strict_one(void **state)
{
    (void)state;
    add_senders(ROLE_CP, 3, 1);
    rig.conf.weights[3] = 3;
    rig.tos[1] = roce_tos(0, 0);
    rig.tos[2] = roce_tos(48, 0);
    rig_start();
    rig_offer(0, 10000, LINE_GAP_NS, ROCE_ECT0);
    rig_offer(1, 10000, LINE_GAP_NS, ROCE_ECT0);
    rig_offer(2, 6000, 150, ROCE_ECT0);
    rig_run(900 * US);
    assert_near(settled_gbps(0), 30, 0.5);
    assert_near(settled_gbps(1), 10, 0.5);
    assert_near(settled_gbps(2), 60, 0.5);
}

static void two_paths_collide_for_some_ports(void **state)
{
    uint32_t collisions = 0;

    (void)state;
    for (uint16_t port = 0; port < 16; port++) {
        add_senders(ROLE_CP, 2, 1);
        rig.conf.paths = 2;
        rig.plan.flows[1].src_port = (uint16_t)(0xc001 + port);
        rig_start();
        rig_offer(0, 1000, LINE_GAP_NS, ROCE_ECT0);
        rig_offer(1, 1000, LINE_GAP_NS, ROCE_ECT0);
        rig_run(90 * US);
        collisions += rig_gbps(0, 0, TIME_NEVER) < 30;
        assert_true(rig_gbps(0, 0, TIME_NEVER) < 50.1);
    }
    assert_in_range(collisions, 3, 13);
}

static void the_tester_is_sent_pauses(void **state)
{
    (void)state;
    add_senders(ROLE_CP, 2, 1);
    rig.conf.pfc = true;
    offer_line_rate();
    assert_true(rig.pauses >= 2);
}

static void the_switch_counts_the_trials_senders(void **state)
{
    (void)state;
    for (uint8_t senders = 1; senders <= 2; senders++) {
        add_senders(ROLE_CP, senders, 1);
        rig.conf.fault = (struct fault_conf){
            .key = "cp.rate", .condition = FAULT_SENDERS, .threshold = 2, .params = rig.conf.params
        };
        rig.conf.fault.params.cp.rate_bps = 20 * GBPS;
        offer_line_rate();
        assert_near(settled_gbps(0), senders == 2 ? 10 : 99.7, 0.5);
    }
}

/* Two lanes of one port and a second port, handed their frames just before each window. */
static void run_in_windows(uint64_t window_ns)
{
    add_senders(ROLE_CP, 2, 2);
    rig.conf.noise_ns = 200;
    rig.conf.params.cp.kmin_bytes = 0;
    rig.conf.params.cp.buffer_bytes = rig.conf.params.cp.kmax_bytes = 200000;
    rig.plan.flows[1].end[SIDE_REQUESTER].lane = 1;
    rig_start();
    for (uint32_t i = 0; rig.now_ns < 600 * US; rig_run(rig.now_ns + window_ns))
        for (; i < 6000 && i / 3 * 200 < rig.now_ns + window_ns; i++)
            rig_send(i % 3, SIDE_REQUESTER, rig_write(i / 3, false), ROCE_ECT0, i / 3 * 200);
}

static void windows_do_not_show(void **state)
{
    static const uint64_t windows_ns[] = { 130, US, 100 * US };
    static struct seen whole[6000];
    uint32_t count;

    (void)state;
    run_in_windows(600 * US);
    count = rig.count;
    assert_in_range(count, 4000, 5999);
    memcpy(whole, rig.log, count * sizeof(*whole));
    for (size_t i = 0; i < ARRAY_SIZE(windows_ns); i++) {
        run_in_windows(windows_ns[i]);
        assert_int_equal(rig.count, count);
        assert_memory_equal(rig.log, whole, count * sizeof(*whole));
    }
}

static void pfc_keeps_an_incast_lossless(void **state)
{
    uint64_t ideal_ns = 8 * 32 * 64 * RIG_WIRE_BYTES * 8 / 100;

    (void)state;
    for (int pfc = 0; pfc <= 1; pfc++) {
        add_senders(ROLE_E2E, 8, 1);
        rig.conf.congestion_control = false;
        rig.conf.params.cp.buffer_bytes = 1000000;
        rig.conf.pfc = pfc;
        assert_int_equal(rig_transfer_ns(ROCE_VERB_WRITE, 32, MESSAGE_BYTES) < ideal_ns * 101 / 100,
                         pfc);
    }
}

static void dcqcn_avoids_loss_unless_cnps_run_short(void **state)
{
    uint64_t timeout_ns = roce_ack_timeout_ns(14);

    (void)state;
    add_senders(ROLE_E2E, 4, 4);
    assert_true(rig_transfer_ns(ROCE_VERB_WRITE, 64, MESSAGE_BYTES) < timeout_ns);
    add_senders(ROLE_E2E, 4, 4);
    rig.conf.params.np.cnp_capacity = 10000;
    assert_true(rig_transfer_ns(ROCE_VERB_WRITE, 64, MESSAGE_BYTES) > timeout_ns);
}

static void reads_complete_across_the_switch(void **state)
{
    (void)state;
    add_senders(ROLE_E2E, 2, 2);
    assert_in_range(rig_transfer_ns(ROCE_VERB_READ, 32, MESSAGE_BYTES), 720 * US, 740 * US);
}

static void carries_the_most_qps(void **state)
{
    (void)state;
    add_senders(ROLE_E2E, 1, SCENARIO_QPS_MAX);
    assert_in_range(rig_transfer_ns(ROCE_VERB_WRITE, 2, RIG_MTU), 11760 * US, 11780 * US);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_filler_takes_time_on_the_first_link_only),
        cmocka_unit_test(marks_by_the_depth_found_or_left_behind),
        cmocka_unit_test(voq_shares_by_ingress_group),
        cmocka_unit_test(classes_share_by_weight_behind_the_strict_one),
        cmocka_unit_test(two_paths_collide_for_some_ports),
        cmocka_unit_test(the_tester_is_sent_pauses),
        cmocka_unit_test(the_switch_counts_the_trials_senders),
        cmocka_unit_test(windows_do_not_show),
        cmocka_unit_test(pfc_keeps_an_incast_lossless),
        cmocka_unit_test(dcqcn_avoids_loss_unless_cnps_run_short),
        cmocka_unit_test(reads_complete_across_the_switch),
        cmocka_unit_test(carries_the_most_qps),
    };

    return cmocka_run_group_tests(tests, NULL, rig_teardown);
}
