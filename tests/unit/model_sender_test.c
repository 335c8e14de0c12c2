/* The model's NIC as requester and reaction point. */
#include <infiniband/verbs.h>

#include "primary/model/controllers/controller.h"
#include "tests/unit/model_rig.h"

#define ENDLESS_BYTES (1U << 30)
#define US_PS (US * PS_PER_NS)

static void start_flows(uint32_t count)
{
    while (count--)
        rig_flow(0);
    rig_start();
}

static void cnp_at(uint64_t time_ns)
{
    rig_send(0, SIDE_RESPONDER,
             (struct roce_header){ .opcode = ROCE_CNP, .payload_bytes = ROCE_CNP_PAYLOAD_BYTES },
             ROCE_ECT0, time_ns);
}

static void reply_at(uint8_t opcode, uint8_t syndrome, uint32_t packet, uint64_t time_ns)
{
    rig_send(0, SIDE_RESPONDER,
             (struct roce_header){ .opcode = opcode, .syndrome = syndrome, .psn = packet },
             ROCE_ECT0, time_ns);
}

static const struct controller_ops *ops;
static struct controller *dcqcn;

static void start_dcqcn(void)
{
    static uint64_t state[32];

    ops = controller_choose(&rig.conf, &rig.conf.params.rp);
    assert_true(ops->state_bytes <= sizeof(state));
    dcqcn = controller_init(ops, state, &rig.conf.params.rp, 100 * GBPS);
}

static double gbps_at(uint64_t time_us)
{
    ops->advance(dcqcn, time_us * US_PS);
    return dcqcn->rate_bps / 1e9;
}

/* An increase goes half-way to the target, which so shows in the rates before and after it. */
static double target_mbps_at(uint64_t time_us)
{
    double before_gbps = gbps_at(time_us - 1);

    return (2 * gbps_at(time_us) - before_gbps) * 1e3;
}

static void a_cut_fades_with_the_half_life(void **state)
{
    (void)state;
    rig_reset(ROLE_RP);
    rig.conf.params.rp.first_cut = 0.6;
    start_dcqcn();
    ops->on_cnp(dcqcn, 5000 * US_PS);
    assert_near(gbps_at(5000), 60, 1e-4);
    ops->on_cnp(dcqcn, 5143 * US_PS);
    assert_near(gbps_at(5143), 60 * 0.8, 1e-4);
}

static void an_early_cnp_cuts_when_the_period_ends(void **state)
{
    (void)state;
    rig_reset(ROLE_RP);
    start_dcqcn();
    for (uint64_t time_us = 0; time_us < 4; time_us++)
        ops->on_cnp(dcqcn, time_us * US_PS);
    assert_near(gbps_at(3), 50, 1e-4);
    assert_near(gbps_at(4), 25, 1e-4);
    assert_near(gbps_at(303), 25, 1e-4);
    assert_near(gbps_at(304), 62.5, 1e-4);
    for (uint64_t time_us = 305; time_us < 1000; time_us++)
        ops->on_cnp(dcqcn, time_us * US_PS);
    assert_near(gbps_at(1000), 0.1, 1e-6);
}

static void the_target_rises_additively_then_hyper(void **state)
{
    (void)state;
    rig_reset(ROLE_RP);
    start_dcqcn();
    ops->on_cnp(dcqcn, 0);
    ops->on_cnp(dcqcn, 400 * US_PS);
    assert_near(target_mbps_at(700), 75000, 0.01);
    assert_near(target_mbps_at(1000), 75005, 0.01);
    ops->on_send(dcqcn, 2000000);

    double before_bps = dcqcn->rate_bps;

    ops->on_send(dcqcn, 2000000);
    assert_near((2 * dcqcn->rate_bps - before_bps) / 1e6, 75015, 0.01);
    assert_near(target_mbps_at(1300), 75065, 0.01);
    assert_near(gbps_at(10000000), 100, 0);
    assert_int_equal(dcqcn->rise_ps, TIME_NEVER);
}

static void the_wire_shows_the_rate(void **state)
{
    (void)state;
    rig_reset(ROLE_RP);
    rig.conf.noise_ns = 200;
    start_flows(1);
    rig_post(0, ROCE_VERB_WRITE, ENDLESS_BYTES, 0);
    cnp_at(100 * US);
    rig_run(600 * US);
    assert_near(rig_gbps(0, 0, 100 * US), 100, 0.3);
    assert_near(rig_gbps(0, 104 * US, 400 * US), 50, 0.1);
    assert_near(rig_gbps(0, 404 * US, 414 * US), 75, 2);     /* the timer's step */
    assert_near(rig_gbps(0, 418 * US, 590 * US), 87.5, 0.2); /* the byte counter's */
    for (uint32_t i = 0; i < rig.count; i++)
        assert_int_equal(rig.log[i].ack_req, i % 64 == 63);
}

static void a_waiting_packet_follows_an_increase(void **state)
{
    (void)state;
    rig_reset(ROLE_RP);
    rig.conf.params.rp.min_rate_bps = 1000000; /* 9 ms a packet */
    start_flows(1);
    rig_post(0, ROCE_VERB_WRITE, ENDLESS_BYTES, 0);
    for (uint64_t time_us = 0; time_us <= 100; time_us += 4)
        cnp_at(time_us * US);
    rig_run(500 * US);
    assert_near(rig_gbps(0, 200 * US, 400 * US), 0, 0);
    assert_near(rig_gbps(0, 400 * US, 410 * US), 50, 0.1);
}

static void the_scope_says_who_slows_together(void **state)
{
    (void)state;
    for (int scope = RP_SCOPE_QP; scope <= RP_SCOPE_DEST_IP; scope++) {
        rig_reset(ROLE_RP);
        rig.conf.params.rp.limiter_scope = scope;
        start_flows(2);
        rig_post(0, ROCE_VERB_WRITE, ENDLESS_BYTES, 0);
        rig_post(1, ROCE_VERB_WRITE, ENDLESS_BYTES, 0);
        cnp_at(0);
        cnp_at(1 * US);
        rig_run(300 * US);
        assert_near(rig_gbps(0, 10 * US, 300 * US), scope == RP_SCOPE_QP ? 25 : 12.5, 0.3);
        assert_near(rig_gbps(1, 10 * US, 300 * US), scope == RP_SCOPE_QP ? 75 : 12.5, 0.3);
    }
}

static void goes_back_to_the_naked_psn(void **state)
{
    (void)state;
    rig_reset(ROLE_RP);
    start_flows(1);
    rig_post(0, ROCE_VERB_SEND, 10 * RIG_MTU, 0);
    reply_at(ROCE_ACK, ROCE_SYNDROME_NAK_SEQUENCE, 7, 10 * US);
    reply_at(ROCE_ACK, ROCE_SYNDROME_ACK, 9, 30 * US);
    rig_run(50 * US);
    assert_int_equal(rig.count, 13);
    assert_int_equal(rig.log[10].packet, 7);
    assert_int_equal(rig.log[10].opcode, ROCE_SEND_MIDDLE);
    assert_int_equal(rig.log[10].time_ns, 13000 + 2500 + (86 + RIG_WIRE_BYTES) * 8 / 100);
    assert_int_equal(rig.completion_count, 1);
    assert_int_equal(rig.completions[0].status, IBV_WC_SUCCESS);
    assert_int_equal(fabric_wake_ns(rig.fabric), TIME_NEVER);
}

static void waits_as_an_rnr_nak_asks(void **state)
{
    (void)state;
    rig_reset(ROLE_RP);
    start_flows(1);
    rig_post(0, ROCE_VERB_SEND, 8, 0);
    reply_at(ROCE_ACK, ROCE_SYNDROME_RNR + 12, 0, 10 * US);
    rig_run(1000 * US);
    assert_int_equal(rig.count, 2);
    assert_in_range(rig.log[1].time_ns, 652 * US, 653 * US);
}

static void times_out_until_its_retries_are_spent(void **state)
{
    (void)state;
    for (uint64_t timeout_ns = 0; timeout_ns <= 100 * US; timeout_ns += 100 * US) {
        rig_reset(ROLE_RP);
        rig.conf.params.rp.ack_timeout_ns = timeout_ns;
        rig.connect.retries = 3;
        start_flows(1);
        rig_post(0, ROCE_VERB_WRITE, 8, 0);
        rig_post(0, ROCE_VERB_WRITE, 8, NS_PER_S);
        rig_run(2 * NS_PER_S);
        assert_int_equal(rig.count, 4);
        assert_int_equal(rig.log[3].time_ns - rig.log[2].time_ns,
                         timeout_ns ? timeout_ns : 4096 << 14);
        assert_int_equal(rig.completion_count, 2);
        assert_int_equal(rig.completions[0].status, IBV_WC_RETRY_EXC_ERR);
        assert_int_equal(rig.completions[1].status, IBV_WC_WR_FLUSH_ERR);
    }
}

static void times_out_while_it_is_still_sending(void **state)
{
    (void)state;
    rig_reset(ROLE_RP);
    rig.conf.params.rp.ack_timeout_ns = 100 * US;
    start_flows(1);
    rig_post(0, ROCE_VERB_WRITE, ENDLESS_BYTES, 0);
    rig_run(150 * US);
    assert_int_equal(rig_count(ROCE_WRITE_FIRST), 2);
}

static void asks_again_for_the_rest_of_a_read(void **state)
{
    (void)state;
    rig_reset(ROLE_RP);
    rig.connect.reads = 1;
    start_flows(1);
    rig_post(0, ROCE_VERB_READ, 4 * RIG_MTU, 0);
    rig_post(0, ROCE_VERB_READ, 8, 0);
    reply_at(ROCE_READ_FIRST, ROCE_SYNDROME_ACK, 0, 10 * US);
    reply_at(ROCE_READ_MIDDLE, 0, 2, 10 * US);
    reply_at(ROCE_READ_LAST, ROCE_SYNDROME_ACK, 3, 20 * US);
    rig_run(30 * US);
    assert_int_equal(rig.count, 2);
    assert_int_equal(rig.log[1].packet, 1);
    assert_int_equal((uint32_t)(rig.log[1].stamp >> 32), htobe32(3 * RIG_MTU));
    for (uint32_t packet = 1; packet < 4; packet++)
        reply_at(ROCE_READ_MIDDLE, 0, packet, 30 * US);
    rig_run(50 * US);
    assert_int_equal(rig.completion_count, 1);
    assert_int_equal(rig.count, 3);
    assert_int_equal(rig.log[2].packet, 4);
}

static void classes_share_equally_and_obey_a_pause(void **state)
{
    struct pause_frame pause = { .enabled = 1 << 3, .quanta[3] = 20000 };
    uint8_t frame[ETHER_FRAME_MIN];

    (void)state;
    rig_reset(ROLE_RP);
    rig_flow(0);
    rig.tos[0] = roce_tos(8, ROCE_ECT0);
    start_flows(2);
    for (uint32_t flow = 0; flow < 3; flow++)
        rig_post(flow, ROCE_VERB_WRITE, ENDLESS_BYTES, 0);
    fabric_send(rig.fabric, RIG_RECEIVER, 0, frame,
                pause_build(frame, &(struct roce_mac){ { 2 } }, &pause), 200 * US, NULL);
    rig_run(500 * US);
    assert_near(rig_gbps(0, 0, 200 * US), 50, 0.5);
    assert_near(rig_gbps(1, 0, 200 * US), 25, 0.5);
    assert_near(rig_gbps(0, 205 * US, 300 * US), 100, 0.1);
    assert_near(rig_gbps(0, 310 * US, 500 * US), 50, 0.5);
}

/* The mean time from a post to the wire, of 200 small messages in a class of their own. */
static double light_class_delay_us(bool background)
{
    uint64_t sum_ns = 0;

    rig_reset(ROLE_RP);
    rig.conf.params.rp.ets_latency_ns = 30 * US;
    rig.connect.ack_timeout = 0;
    rig_flow(0);
    rig.tos[0] = roce_tos(8, ROCE_ECT0);
    start_flows(1);
    rig_post(1, ROCE_VERB_WRITE, background ? ENDLESS_BYTES : 0, 0);
    for (uint32_t i = 0; i < 200; i++)
        rig_post(0, ROCE_VERB_WRITE, 8, (i + 1) * 150 * US);
    rig_run(201 * 150 * US);
    for (uint32_t i = 0; i < rig.count; i++)
        if (rig.log[i].flow == 0)
            sum_ns += rig.log[i].time_ns - (rig.log[i].packet + 1) * 150 * US;
    return (double)sum_ns / 200e3;
}

static void only_background_load_delays_a_light_class(void **state)
{
    (void)state;
    assert_near(light_class_delay_us(false), 1.5, 0.1);
    assert_near(light_class_delay_us(true), 31.5, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_fades_with_the_half_life),
        cmocka_unit_test(an_early_cnp_cuts_when_the_period_ends),
        cmocka_unit_test(the_target_rises_additively_then_hyper),
        cmocka_unit_test(the_wire_shows_the_rate),
        cmocka_unit_test(a_waiting_packet_follows_an_increase),
        cmocka_unit_test(the_scope_says_who_slows_together),
        cmocka_unit_test(goes_back_to_the_naked_psn),
        cmocka_unit_test(waits_as_an_rnr_nak_asks),
        cmocka_unit_test(times_out_until_its_retries_are_spent),
        cmocka_unit_test(times_out_while_it_is_still_sending),
        cmocka_unit_test(asks_again_for_the_rest_of_a_read),
        cmocka_unit_test(classes_share_equally_and_obey_a_pause),
        cmocka_unit_test(only_background_load_delays_a_light_class),
    };

    return cmocka_run_group_tests(tests, NULL, rig_teardown);
}
