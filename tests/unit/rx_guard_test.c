#include "rx-sink/perftest_guard.h"
#include "tests/unit/plan_support.h"

#define FLOWS(role, keys) "role = \"" role "\"; duration = \"1s\"; flows = ({ " keys " });"
#define TAKE(at_ns, ...)                                                                           \
    perftest_guard_packet(guard, &qp, &(struct roce_header){ __VA_ARGS__ }, at_ns)
#define WRITE(at_ns, n)                                                                            \
    TAKE(at_ns, .opcode = roce_data_opcode(ROCE_VERB_WRITE, true, true), .psn = (n),               \
         .dma_bytes = 1024)
#define START_NS NS_PER_S

static struct control control;
static struct perftest_guard *guard;
static struct rx_qp qp;

static void start(const char *scenario, struct limits_conf limits)
{
    const struct config *config = LOAD(.scenario.text = scenario, .testbed.file = "lab-perftest");
    struct error err;

    memset(&control, 0, sizeof(control));
    assert_int_equal(plan_compile(&config->scenario, &config->testbed, 0, &control.plan, &err), 0);
    control.limits = limits;
    control.trial.start_ns = START_NS;
    qp.side = control.plan.role == ROLE_RP ? SIDE_RESPONDER : SIDE_REQUESTER;
    free(guard);
    guard = perftest_guard_open(&(struct stage){ .control = &control });
}

static void assert_fault(bool passed, const char *expected)
{
    assert_false(passed);
    assert_true(control.perftest_watches[0].faulted);
    if (!strstr(control.perftest_watches[0].fault.text, expected))
        fail_msg("expected: %s\nobserved: %s", expected, control.perftest_watches[0].fault.text);
}

static void a_client_is_cut_off_above_the_rate_but_resends_are_free(void **state)
{
    struct limits_conf limits = { .rate_bps = 1000000 }; /* a message in 9 ms */
    uint64_t now_ns = START_NS;
    uint32_t psn = 0;

    (void)state;
    start(FLOWS("rp", "message = 1024; depth = 4;"), limits);
    for (; psn < 100; psn++) {
        now_ns += 10 * NS_PER_MS;
        for (int copy = 0; copy < 8; copy++)
            assert_true(WRITE(now_ns, psn));
    }
    assert_int_equal(control.perftest_watches[0].confirmed[0].messages, 100);
    while (psn < 104)
        assert_true(WRITE(now_ns, psn++));
    assert_fault(WRITE(now_ns, psn) && WRITE(now_ns, psn + 1), "above limits.rate");
    assert_false(WRITE(now_ns + NS_PER_S, 0));
}

static void a_client_is_cut_off_before_the_start_and_after_the_limit(void **state)
{
    struct limits_conf limits = { .duration_ns = 2 * NS_PER_S };

    (void)state;
    start(FLOWS("rp", "message = 1024;"), limits);
    assert_fault(WRITE(START_NS - 1, 0), "before the trial");
    start(FLOWS("rp", "message = 1024;"), limits);
    assert_true(WRITE(START_NS + 2 * NS_PER_S, 0));
    assert_fault(WRITE(START_NS + 3 * NS_PER_S, 1), "beyond limits.duration");
}

static void the_first_message_shows_the_verb_and_size(void **state)
{
    const char *sends = FLOWS("rp", "verb = \"send\"; message = 1500;");
    uint8_t first = roce_data_opcode(ROCE_VERB_SEND, true, false);
    uint8_t middle = roce_data_opcode(ROCE_VERB_SEND, false, false);

    (void)state;
    start(sends, (struct limits_conf){ 0 });
    assert_fault(WRITE(START_NS, 0), "it must be ib_send_bw");
    start(sends, (struct limits_conf){ 0 });
    assert_true(TAKE(START_NS, .opcode = first, .payload_bytes = 1024));
    assert_fault(TAKE(START_NS, .opcode = middle, .psn = 1, .payload_bytes = 1024),
                 "more than 2048 bytes");
}

static void a_server_confirms_whole_messages_and_may_refuse_the_first(void **state)
{
    const char *writes = FLOWS("np", "message = 4096;");

    (void)state;
    start(writes, (struct limits_conf){ 0 });
    assert_true(TAKE(START_NS + 5, .opcode = ROCE_ACK, .psn = 10, .syndrome = ROCE_SYNDROME_ACK));
    assert_int_equal(control.perftest_watches[0].confirmed[0].messages, 2);
    assert_int_equal(control.perftest_watches[0].confirmed[0].last_ns, 5);
    start(writes, (struct limits_conf){ 0 });
    assert_fault(TAKE(START_NS, .opcode = ROCE_ACK, .syndrome = ROCE_SYNDROME_NAK_ACCESS),
                 "with -s 4096");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_client_is_cut_off_above_the_rate_but_resends_are_free),
        cmocka_unit_test(a_client_is_cut_off_before_the_start_and_after_the_limit),
        cmocka_unit_test(the_first_message_shows_the_verb_and_size),
        cmocka_unit_test(a_server_confirms_whole_messages_and_may_refuse_the_first),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
