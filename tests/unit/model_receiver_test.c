/* The model's NIC as responder and notification point. */
#include "tests/unit/model_rig.h"

static void start_one_flow(void)
{
    rig_reset(ROLE_NP);
    rig_flow(0);
    rig_start();
}

static void write_at(uint32_t packet, bool ack_req, enum roce_ecn ecn, uint64_t time_ns)
{
    rig_send(0, SIDE_REQUESTER, rig_write(packet, ack_req), ecn, time_ns);
}

static void expect_reply(uint32_t index, uint8_t syndrome, uint32_t packet)
{
    assert_true(index < rig.count);
    assert_int_equal(rig.log[index].opcode, ROCE_ACK);
    assert_int_equal(rig.log[index].syndrome, syndrome);
    assert_int_equal(rig.log[index].packet, packet);
}

static void acks_on_request_after_one_round_trip(void **state)
{
    (void)state;
    start_one_flow();
    for (uint32_t i = 0; i < 10; i++)
        write_at(i, i == 9, ROCE_ECT0, i * US);
    rig_run(50 * US);
    assert_int_equal(rig.count, 1);
    expect_reply(0, ROCE_SYNDROME_ACK, 9);
    assert_int_equal(rig.log[0].msn, 10);
    assert_int_equal(rig.log[0].tos >> 2, 26);
    assert_int_equal(rig.log[0].time_ns, 9000 + 2500 + (1122 + 86) * 8 / 100);
    assert_int_equal(fabric_wake_ns(rig.fabric), TIME_NEVER);
}

static void naks_once_and_keeps_replies_in_order(void **state)
{
    (void)state;
    start_one_flow();
    write_at(0, true, ROCE_ECT0, 0);
    write_at(2, true, ROCE_ECT0, 10 * US);
    write_at(3, true, ROCE_ECT0, 10 * US);
    write_at(1, true, ROCE_ECT0, 10 * US);
    write_at(0, false, ROCE_ECT0, 20 * US);
    rig_run(50 * US);
    assert_int_equal(rig.count, 4);
    expect_reply(1, ROCE_SYNDROME_NAK_SEQUENCE, 1);
    assert_int_equal(rig.log[1].time_ns - rig.log[0].time_ns, 12 * US);
    expect_reply(2, ROCE_SYNDROME_ACK, 1);
    expect_reply(3, ROCE_SYNDROME_ACK, 1);
}

static void ignores_a_bad_icrc_and_its_mark(void **state)
{
    uint8_t frame[ROCE_FRAME_MAX];
    uint32_t bytes;

    (void)state;
    start_one_flow();
    bytes = rig_build(frame, 0, SIDE_REQUESTER, rig_write(0, true), ROCE_CE, 0);
    frame[200] ^= 1;
    fabric_send(rig.fabric, 0, 0, frame, bytes, 0, NULL);
    rig_run(50 * US);
    assert_int_equal(rig.count, 0);
}

static void refuses_a_wrong_rkey_and_a_stray_middle(void **state)
{
    struct roce_header header = rig_write(0, true);

    (void)state;
    start_one_flow();
    header.rkey++;
    rig_send(0, SIDE_REQUESTER, header, ROCE_ECT0, 0);
    rig_run(50 * US);
    expect_reply(0, ROCE_SYNDROME_NAK_ACCESS, 0);

    start_one_flow();
    header.opcode = ROCE_WRITE_MIDDLE;
    rig_send(0, SIDE_REQUESTER, header, ROCE_ECT0, 0);
    rig_run(50 * US);
    expect_reply(0, ROCE_SYNDROME_NAK_INVALID, 0);
}

static void a_send_needs_a_receive(void **state)
{
    struct roce_header send = { .opcode = ROCE_SEND_ONLY, .ack_req = true, .payload_bytes = 99 };

    (void)state;
    start_one_flow();
    fabric_command(rig.fabric, &(struct nic_command){ .kind = NIC_POST_RECEIVE,
                                                      .time_ns = 10 * US,
                                                      .nic = RIG_RECEIVER,
                                                      .count = 1 });
    rig_send(0, SIDE_REQUESTER, send, ROCE_ECT0, 0);
    rig_send(0, SIDE_REQUESTER, send, ROCE_ECT0, 20 * US);
    rig_run(50 * US);
    expect_reply(0, ROCE_SYNDROME_RNR + 12, 0);
    expect_reply(1, ROCE_SYNDROME_ACK, 0);
    assert_int_equal(rig.completion_count, 1);
    assert_true(rig.completions[0].receive);
    assert_int_equal(rig.completions[0].bytes, 99);
}

static void serves_and_replays_a_read(void **state)
{
    static const uint8_t opcodes[] = { ROCE_READ_FIRST, ROCE_READ_MIDDLE, ROCE_READ_LAST,
                                       ROCE_ACK,        ROCE_READ_FIRST,  ROCE_READ_LAST };
    static const uint32_t packets[] = { 0, 1, 2, 3, 1, 2 };
    struct roce_header read = { .opcode = ROCE_READ_REQUEST, .rkey = RIG_RKEY, .dma_bytes = 2500 };

    (void)state;
    start_one_flow();
    rig_send(0, SIDE_REQUESTER, read, ROCE_ECT0, 0);
    write_at(3, true, ROCE_ECT0, 0);
    read.psn = 1;
    read.dma_bytes -= RIG_MTU;
    rig_send(0, SIDE_REQUESTER, read, ROCE_ECT0, 10 * US);
    rig_run(50 * US);
    assert_int_equal(rig.count, ARRAY_SIZE(opcodes));
    for (uint32_t i = 0; i < rig.count; i++) {
        assert_int_equal(rig.log[i].opcode, opcodes[i]);
        assert_int_equal(rig.log[i].packet, packets[i]);
    }
    assert_int_equal(rig.log[5].payload_bytes, 2500 - 2 * RIG_MTU);
}

/* Marks every packet, 100 ns apart and to each flow in turn, for 1.2 ms. */
static uint32_t cnps_under_marks(void)
{
    rig_start();
    for (uint32_t i = 0; i < 12000; i++)
        rig_send(i % rig.plan.flow_count, SIDE_REQUESTER, rig_write(i / rig.plan.flow_count, false),
                 ROCE_CE, i * 100);
    rig_run(2000 * US);
    return rig_count(ROCE_CNP);
}

/* Two senders of two and three QPs, with three different QP numbers among them. */
static void add_five_flows(void)
{
    rig_reset(ROLE_NP);
    for (uint32_t i = 0; i < 5; i++)
        rig_flow(i >= 2)->end[SIDE_REQUESTER].binding.qpn = i % 3;
}

static void the_scope_says_who_shares_a_limiter(void **state)
{
    static const uint32_t limiters[] = {
        [NP_SCOPE_QP] = 5, [NP_SCOPE_SOURCE_IP] = 2, [NP_SCOPE_PORT] = 1, [NP_SCOPE_SOURCE_QPN] = 3
    };

    (void)state;
    for (int scope = 0; scope < (int)ARRAY_SIZE(limiters); scope++) {
        add_five_flows();
        rig.conf.params.np.limiter_scope = scope;
        assert_int_equal(cnps_under_marks(), 300 * limiters[scope]);
        assert_int_equal(rig.log[0].tos >> 2, 48);
    }
}

static void capacity_is_a_bucket_of_sixteen(void **state)
{
    (void)state;
    add_five_flows();
    rig.conf.params.np.cnp_capacity = 100000;
    assert_in_range(cnps_under_marks(), 16 + 119, 16 + 120);
}

static void a_fault_holds_only_under_its_condition(void **state)
{
    static const struct {
        const char *device;
        enum fault_condition condition;
        uint32_t threshold, cnps;
    } cases[] = {
        { "", FAULT_ALWAYS, 0, 750 },   { "i", FAULT_ALWAYS, 0, 750 },
        { "a", FAULT_ALWAYS, 0, 1500 }, { "", FAULT_QPS, 5, 750 },
        { "", FAULT_QPS, 6, 1500 },     { "", FAULT_SENDERS, 2, 750 },
        { "", FAULT_SENDERS, 3, 1500 }, { "", FAULT_MTU, 1024, 750 },
        { "", FAULT_MTU, 2048, 1500 },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        add_five_flows();
        rig.conf.fault = (struct fault_conf){ .key = "np.cnp_interval",
                                              .device = { cases[i].device[0] },
                                              .condition = cases[i].condition,
                                              .threshold = cases[i].threshold,
                                              .params = rig.conf.params };
        rig.conf.fault.params.np.cnp_interval_ns = 8 * US;
        assert_int_equal(cnps_under_marks(), cases[i].cnps);
    }
}

static void a_nak_may_bring_a_cnp(void **state)
{
    (void)state;
    for (uint32_t enabled = 0; enabled <= 1; enabled++) {
        rig_reset(ROLE_NP);
        rig_flow(0);
        rig.conf.params.np.cnp_on_nak = enabled;
        rig_start();
        write_at(1, false, ROCE_ECT0, 0);
        rig_run(50 * US);
        assert_int_equal(rig_count(ROCE_CNP), enabled);
    }
}

static void a_device_can_be_mute(void **state)
{
    (void)state;
    add_five_flows();
    rig.conf.congestion_control = false;
    assert_int_equal(cnps_under_marks(), 0);
    add_five_flows();
    rig.conf.silent = true;
    assert_int_equal(cnps_under_marks(), 0);
}

static void noise_is_bounded_and_does_not_accumulate(void **state)
{
    uint64_t least_ns = TIME_NEVER, most_ns = 0;

    (void)state;
    rig_reset(ROLE_NP);
    rig_flow(0);
    rig.conf.noise_ns = 200;
    rig_start();
    for (uint32_t i = 0; i < 10000; i++)
        write_at(i, true, ROCE_ECT0, i * 90);
    rig_run(1000 * US);
    for (uint32_t i = 0; i < 10000; i++) {
        expect_reply(i, ROCE_SYNDROME_ACK, i);
        least_ns = min_u64(least_ns, rig.log[i].time_ns - i * 90);
        most_ns = max_u64(most_ns, rig.log[i].time_ns - i * 90);
    }
    assert_in_range(least_ns, 2596, 2650);
    assert_in_range(most_ns, 2950, 2997);
}

static void closed_qps_answer_nothing(void **state)
{
    (void)state;
    start_one_flow();
    write_at(1, true, ROCE_ECT0, 0);
    write_at(0, true, ROCE_CE, 5 * US);
    rig_run(2 * US);
    fabric_command(rig.fabric, &(struct nic_command){ .kind = NIC_CLOSE_ALL });
    rig_run(50 * US);
    assert_int_equal(rig.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(acks_on_request_after_one_round_trip),
        cmocka_unit_test(naks_once_and_keeps_replies_in_order),
        cmocka_unit_test(ignores_a_bad_icrc_and_its_mark),
        cmocka_unit_test(refuses_a_wrong_rkey_and_a_stray_middle),
        cmocka_unit_test(a_send_needs_a_receive),
        cmocka_unit_test(serves_and_replays_a_read),
        cmocka_unit_test(the_scope_says_who_shares_a_limiter),
        cmocka_unit_test(capacity_is_a_bucket_of_sixteen),
        cmocka_unit_test(a_fault_holds_only_under_its_condition),
        cmocka_unit_test(a_nak_may_bring_a_cnp),
        cmocka_unit_test(a_device_can_be_mute),
        cmocka_unit_test(noise_is_bounded_and_does_not_accumulate),
        cmocka_unit_test(closed_qps_answer_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, rig_teardown);
}
