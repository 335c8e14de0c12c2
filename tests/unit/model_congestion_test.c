/* The model's congestion controllers: each against its published rules, and in an incast. */
#include "primary/model/controllers/controller.h"
#include "tests/unit/model_rig.h"

#define SENDERS 3U
#define FIRST_US 10

static const struct controller_ops *ops;
static struct controller *controller;

static void begin(enum dcqcn_variant variant)
{
    static uint64_t state[64];

    rig_reset(ROLE_RP);
    rig.conf.dcqcn = (int)variant;
    ops = controller_choose(&rig.conf, &rig.conf.params.rp);
    assert_true(ops->state_bytes <= sizeof(state));
    controller = controller_init(ops, state, &rig.conf.params.rp, 100 * GBPS);
}

/* Times count from the first CNP. */
static uint64_t at_ps(double time_us)
{
    return (uint64_t)((FIRST_US + time_us) * 1e6);
}

static double mbps_at(double time_us)
{
    ops->advance(controller, at_ps(time_us));
    return controller->rate_bps / 1e6;
}

static void notify(double from_us, double until_us, double spacing_us)
{
    for (int i = 0; from_us + i * spacing_us <= until_us; i++)
        ops->on_cnp(controller, at_ps(from_us + i * spacing_us));
}

/* What the step at that time added to the target, given the one before it. */
static double increase_mbps(double step_us)
{
    double before = mbps_at(step_us - 301), last = mbps_at(step_us - 1);

    return 2 * mbps_at(step_us + 1) - last - (2 * last - before);
}

static void a_clamped_target_falls_with_each_cut(void **state)
{
    (void)state;
    for (int clamp = 0; clamp < 2; clamp++) {
        begin(DCQCN_CONNECTX);
        rig.conf.params.rp.clamp_target = clamp;
        notify(0, 7.5, 0.5);
        assert_near(mbps_at(100), 12500, 1);
        assert_near(mbps_at(309), clamp ? 18750 : 56250, 1);
    }
}

static void a_byte_counter_that_is_off_never_steps(void **state)
{
    (void)state;
    begin(DCQCN_CONNECTX);
    rig.conf.params.rp.byte_reset_bytes = 0;
    notify(0, 0, 1);
    ops->on_send(controller, UINT32_MAX);
    assert_near(mbps_at(1), 50000, 1);
}

static void ns3_cuts_on_a_grid_and_goes_hyper_by_time_alone(void **state)
{
    (void)state;
    begin(DCQCN_NS3);
    rig.conf.params.rp.clamp_target = true;
    assert_null(ops->on_send);
    notify(0, 0, 1);
    assert_near(mbps_at(3.9), 100000, 1);
    assert_near(mbps_at(4.1), 50000, 1);
    notify(21, 21, 1);
    assert_near(mbps_at(23.9), 50000, 1);
    assert_true(mbps_at(24.1) < 30000);
    assert_near(increase_mbps(24 + 600), 5, 0.01);
    assert_near(increase_mbps(24 + 1500), 50, 0.01);
}

static void the_paper_cuts_on_every_cnp_and_its_hyper_steps_grow(void **state)
{
    (void)state;
    begin(DCQCN_SIGCOMM15);
    notify(0, 0.35, 0.1);
    assert_near(mbps_at(1), 6250, 1);
    assert_near(increase_mbps(1200.3), 0, 0.01);
    assert_near(increase_mbps(2100.3), 5, 0.01);
    ops->on_send(controller, 6 * 2000000);
    mbps_at(2399);
    assert_near(increase_mbps(3000.3), 100, 0.01);
}

/* Each sender's share of the later half, by the messages that it completed. */
static void run_incast(uint64_t end_ns, double *gbps)
{
    const uint32_t message_bytes = 64 * RIG_MTU;
    uint32_t before;

    for (uint8_t sender = 0; sender < SENDERS; sender++)
        rig_flow(sender);
    rig_start();
    for (uint32_t i = 0; i < end_ns / 2000; i++)
        rig_post(i % SENDERS, ROCE_VERB_WRITE, message_bytes, 0);
    rig_run(end_ns / 2);
    before = rig.completion_count;
    rig_run(end_ns);
    for (uint32_t i = before; i < rig.completion_count; i++)
        gbps[rig.completions[i].id] += 64 * 8.0 * RIG_WIRE_BYTES * 2 / (double)end_ns;
}

static void a_window_fills_the_link_and_shares_it(void **state)
{
    (void)state;
    for (int kind = CONTROLLER_RTT; kind <= CONTROLLER_WINDOW; kind++) {
        double gbps[SENDERS] = { 0 };

        rig_reset(ROLE_E2E);
        rig.conf.params.rp.controller = kind;
        rig.conf.link_delay_ns = 5 * US;
        rig.conf.noise_ns = US;
        run_incast(20 * NS_PER_MS, gbps);
        assert_near(gbps[0] + gbps[1] + gbps[2], 100, 3);
        for (uint32_t sender = 0; sender < SENDERS; sender++)
            assert_near(gbps[sender], 100.0 / SENDERS, 5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_clamped_target_falls_with_each_cut),
        cmocka_unit_test(a_byte_counter_that_is_off_never_steps),
        cmocka_unit_test(ns3_cuts_on_a_grid_and_goes_hyper_by_time_alone),
        cmocka_unit_test(the_paper_cuts_on_every_cnp_and_its_hyper_steps_grow),
        cmocka_unit_test(a_window_fills_the_link_and_shares_it),
    };

    return cmocka_run_group_tests(tests, NULL, rig_teardown);
}
