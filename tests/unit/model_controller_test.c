/* The hooks for sends, ACKs and round trips, through a controller that this file adds. */
#include "primary/model/controllers/controller.h"
#include "tests/unit/model_rig.h"

#define PACKETS 200U

static uint64_t sent, acknowledged, round_trips, round_trip_ns;

static void start_slowly(struct controller *controller)
{
    controller->rate_bps = controller->line_bps / 1000;
}

static void on_send(struct controller *controller, uint32_t wire_bytes)
{
    (void)controller;
    sent += wire_bytes > RIG_MTU;
}

static void on_ack(struct controller *controller, uint64_t now_ps, uint64_t packets)
{
    (void)now_ps;
    acknowledged += packets;
    controller->rate_bps = controller->line_bps;
}

static void on_round_trip(struct controller *controller, uint64_t now_ps, uint64_t round_trip_ps)
{
    (void)controller;
    (void)now_ps;
    round_trips++;
    round_trip_ns = ps_to_ns(round_trip_ps);
}

/* The linker takes this in place of the model's own. */
const struct controller_ops *controller_choose(const struct model_conf *conf,
                                               const struct rp_params *params)
{
    static const struct controller_ops ops = { .state_bytes = sizeof(struct controller),
                                               .init = start_slowly,
                                               .on_send = on_send,
                                               .on_ack = on_ack,
                                               .on_round_trip = on_round_trip };

    (void)conf, (void)params;
    return &ops;
}

static void an_ack_reaches_the_controller_and_its_rise_acts_at_once(void **state)
{
    (void)state;
    rig_reset(ROLE_E2E);
    rig_flow(0);
    rig_start();
    rig_post(0, ROCE_VERB_WRITE, RIG_MTU, 0);
    rig_post(0, ROCE_VERB_WRITE, (PACKETS - 1) * RIG_MTU, 0);
    rig_run(50 * US); /* at the first rate, the second packet would leave after 88 us */
    assert_int_equal(sent, PACKETS);
    assert_int_equal(acknowledged, PACKETS);
    assert_in_range(round_trips, 2, 5);
    assert_in_range(round_trip_ns, 5 * US, 6 * US); /* four links and two turnarounds */
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test_teardown(
        an_ack_reaches_the_controller_and_its_rise_acts_at_once, rig_teardown) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
