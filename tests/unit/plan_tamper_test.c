#include "common/plan/tamper.h"
#include "tests/unit/plan_support.h"

#define RULES(rules) SCENARIO("np", "flows = ({ qps = 2; }); rules = (" rules ");")

static struct tamper *tamper;

static void open_for(const char *scenario, bool sending)
{
    static bool reached[SCENARIO_RULES_MAX];

    tamper_close(tamper);
    tamper = tamper_open(plan_of(scenario, ""), sending, reached);
}

static enum tamper_fate pass(uint32_t flow, uint64_t seq, uint64_t time_ns)
{
    return tamper_apply(
        tamper, &(struct rc_packet){ .flow = flow, .seq = seq, .opcode = ROCE_WRITE_MIDDLE },
        time_ns);
}

static void assert_releases(uint64_t seq, uint64_t expected_ns)
{
    uint64_t due_ns;
    const struct rc_packet *packet = tamper_peek(tamper, &due_ns);

    assert_int_equal(packet ? packet->seq : UINT64_MAX, seq);
    assert_int_equal(due_ns, expected_ns);
    tamper_pop(tamper);
}

static void a_packet_meets_a_rule_on_one_side_only(void **state)
{
    (void)state;
    open_for(RULES("{ action = \"drop\"; }"), false);
    assert_null(tamper);
    open_for(SCENARIO("rp", "flows = ({}); rules = ({ action = \"drop\"; });"), true);
    assert_null(tamper);
    open_for(SCENARIO("rp", "flows = ({ verb = \"read\"; }); rules = ({ action = \"drop\"; });"),
             true);
    assert_non_null(tamper);
}

static void rounds_are_counted_for_each_psn(void **state)
{
    static const uint64_t seqs[] = { 0, 1, 2, 3, 1, 2, 1, 2, 3, 4, 3 };

    (void)state;
    open_for(RULES("{ action = \"drop\"; round = 2; }"), true);
    for (size_t i = 0; i < ARRAY_SIZE(seqs); i++)
        assert_int_equal(pass(0, seqs[i], 0),
                         i == 4 || i == 5 || i == 8 ? FATE_DROPPED : FATE_PASSED);
    assert_int_equal(pass(1, 1, 0), FATE_PASSED);
}

static void a_read_request_counts_for_all_its_psns_but_not_as_a_response(void **state)
{
    struct rc_packet whole = { .opcode = ROCE_READ_REQUEST, .bytes = 4096 };
    struct rc_packet rest = { .opcode = ROCE_READ_REQUEST, .seq = 2, .bytes = 2048 };

    (void)state;
    open_for(SCENARIO("cp", "flows = ({ verb = \"read\"; open_loop = false; }); rules = ("
                            "{ action = \"drop\"; round = 2; },"
                            "{ action = \"drop\"; round = 2; on = \"read_request\"; });"),
             true);
    assert_int_equal(tamper_apply(tamper, &whole, 0), FATE_PASSED);
    assert_int_equal(tamper_apply(tamper, &(struct rc_packet){ .opcode = ROCE_READ_FIRST }, 0),
                     FATE_PASSED);
    assert_int_equal(tamper_apply(tamper, &rest, 0), FATE_DROPPED);
}

static void delayed_packets_come_back_in_order_of_time(void **state)
{
    (void)state;
    open_for(RULES("{ action = \"delay\"; psn = 0; delay = 900; },"
                   "{ action = \"delay\"; psn = 1; delay = 100; }"),
             true);
    assert_int_equal(pass(0, 0, 10), FATE_HELD);
    assert_int_equal(pass(0, 1, 20), FATE_HELD);
    assert_releases(1, 120);
    assert_releases(0, 910);
}

static void only_its_own_qp_overtakes_a_reordered_packet(void **state)
{
    uint64_t due_ns;

    (void)state;
    open_for(RULES("{ action = \"reorder\"; flow = 0; psn = 0; distance = 2; }"), true);
    assert_int_equal(pass(0, 0, 10), FATE_HELD);
    assert_int_equal(pass(0, 1, 20), FATE_PASSED);
    assert_int_equal(pass(1, 0, 30), FATE_PASSED);
    assert_null(tamper_peek(tamper, &due_ns));
    assert_int_equal(pass(0, 2, 40), FATE_PASSED);
    assert_releases(0, 40);
}

static void a_probability_is_met(void **state)
{
    uint32_t dropped = 0;

    (void)state;
    open_for(RULES("{ action = \"drop\"; probability = 0.1; }"), true);
    for (uint64_t seq = 0; seq < 100000; seq++)
        dropped += pass(0, seq, 0) == FATE_DROPPED;
    assert_in_range(dropped, 9600, 10400); /* four standard deviations */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_packet_meets_a_rule_on_one_side_only),
        cmocka_unit_test(rounds_are_counted_for_each_psn),
        cmocka_unit_test(a_read_request_counts_for_all_its_psns_but_not_as_a_response),
        cmocka_unit_test(delayed_packets_come_back_in_order_of_time),
        cmocka_unit_test(only_its_own_qp_overtakes_a_reordered_packet),
        cmocka_unit_test(a_probability_is_met),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
