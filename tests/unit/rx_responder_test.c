#include "rx-sink/responder.h"
#include "tests/unit/plan_support.h"

#define FLOWS(keys) SCENARIO("rp", "flows = ({ " keys " });")
#define TAKE(...) take((struct rc_packet){ __VA_ARGS__ })
#define NOW_NS 1000

static const struct flow_conf *conf;
static struct responder responder;
static struct lane_event replies[RESPONDER_REPLIES_MAX];

static void start(const char *scenario)
{
    conf = &plan_of(scenario, "")->groups[0].conf;
    responder = responder_new(conf);
}

static uint32_t take(struct rc_packet packet)
{
    return responder_take(&responder, conf, 1024, &packet, NOW_NS, replies);
}

static void assert_reply(uint32_t count, uint64_t seq, uint32_t syndrome, uint32_t msn)
{
    assert_int_equal(count, 1);
    assert_int_equal(replies[0].kind, EVENT_REPLY);
    assert_int_equal(replies[0].seq, seq);
    assert_int_equal(replies[0].syndrome, syndrome);
    assert_int_equal(replies[0].msn, msn);
}

static void it_acknowledges_when_asked_and_any_duplicate(void **state)
{
    (void)state;
    start(FLOWS(""));
    assert_int_equal(TAKE(.seq = 0, .opcode = ROCE_WRITE_FIRST), 0);
    assert_reply(TAKE(.seq = 1, .opcode = ROCE_WRITE_LAST, .ack_req = true), 1, ROCE_SYNDROME_ACK,
                 1);
    assert_reply(TAKE(.seq = 0, .opcode = ROCE_WRITE_FIRST), 1, ROCE_SYNDROME_ACK, 1);
}

static void each_gap_gets_one_nak(void **state)
{
    (void)state;
    start(FLOWS(""));
    assert_reply(TAKE(.seq = 1, .opcode = ROCE_WRITE_MIDDLE), 0, ROCE_SYNDROME_NAK_SEQUENCE, 0);
    assert_int_equal(TAKE(.seq = 2, .opcode = ROCE_WRITE_LAST, .ack_req = true), 0);
    assert_int_equal(TAKE(.seq = 0, .opcode = ROCE_WRITE_FIRST), 0);
    assert_reply(TAKE(.seq = 2, .opcode = ROCE_WRITE_LAST), 1, ROCE_SYNDROME_NAK_SEQUENCE, 0);
}

static void only_sends_and_immediates_need_a_receive(void **state)
{
    (void)state;
    start(FLOWS("receives = 1; rnr_timer = 5;"));
    assert_int_equal(TAKE(.seq = 0, .opcode = ROCE_SEND_FIRST), 0);
    assert_int_equal(TAKE(.seq = 1, .opcode = ROCE_SEND_LAST), 0);
    assert_int_equal(TAKE(.seq = 2, .opcode = ROCE_WRITE_ONLY), 0);
    assert_reply(TAKE(.seq = 3, .opcode = ROCE_SEND_ONLY), 3, ROCE_SYNDROME_RNR | 5, 2);
    assert_int_equal(TAKE(.seq = 4, .opcode = ROCE_SEND_ONLY), 0);
    assert_reply(TAKE(.seq = 3, .opcode = ROCE_WRITE_ONLY_IMM), 3, ROCE_SYNDROME_RNR | 5, 2);
}

static void a_coalesced_ack_is_owed_until_the_next(void **state)
{
    (void)state;
    start(FLOWS("ack_coalesce = 2; ack_delay = 500;"));
    assert_int_equal(TAKE(.seq = 0, .opcode = ROCE_WRITE_ONLY, .ack_req = true), 0);
    assert_int_equal(responder.ack_due_ns, NOW_NS + 500);
    assert_reply(TAKE(.seq = 1, .opcode = ROCE_WRITE_ONLY, .ack_req = true), 1, ROCE_SYNDROME_ACK,
                 2);
    assert_int_equal(responder.ack_due_ns, TIME_NEVER);
}

static void a_read_takes_the_psns_of_its_responses_and_can_be_replayed(void **state)
{
    (void)state;
    start(FLOWS("verb = \"read\";"));
    assert_int_equal(TAKE(.seq = 0, .opcode = ROCE_READ_REQUEST, .bytes = 2049), 1);
    assert_true(replies[0].kind == EVENT_SERVE_READ && !replies[0].replay);
    assert_int_equal(TAKE(.seq = 1, .opcode = ROCE_READ_REQUEST, .bytes = 1025), 1);
    assert_true(replies[0].replay && replies[0].seq == 1 && replies[0].bytes == 1025);
    assert_int_equal(responder.expected, 3);
    assert_int_equal(responder.msn, 1);
}

static void only_a_rule_makes_a_cnp(void **state)
{
    (void)state;
    start(FLOWS(""));
    assert_int_equal(TAKE(.seq = 0, .opcode = ROCE_WRITE_FIRST, .tos = ROCE_CE), 0);
    assert_int_equal(
        TAKE(.seq = 1, .opcode = ROCE_WRITE_LAST, .ack_req = true, .actions = 1 << ACTION_MARK), 2);
    assert_true(replies[0].kind == EVENT_CNP && replies[1].kind == EVENT_REPLY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_acknowledges_when_asked_and_any_duplicate),
        cmocka_unit_test(each_gap_gets_one_nak),
        cmocka_unit_test(only_sends_and_immediates_need_a_receive),
        cmocka_unit_test(a_coalesced_ack_is_owed_until_the_next),
        cmocka_unit_test(a_read_takes_the_psns_of_its_responses_and_can_be_replayed),
        cmocka_unit_test(only_a_rule_makes_a_cnp),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
