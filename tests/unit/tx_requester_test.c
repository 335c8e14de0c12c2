#include "common/roce/psn.h"
#include "tests/unit/plan_support.h"
#include "tx-engine/requester.h"

#define FIRST_PSN 0xfffffeU
#define TIMEOUT_NS 8192
#define FLOWS(keys) SCENARIO("np", "flows = ({ message = 4096; ack_timeout = 1; " keys " });")

static const struct plan_group *group;
static struct requester qp;

static void start(const char *scenario, uint32_t packets)
{
    group = &plan_of(scenario, "")->groups[0];
    qp = requester_new(group, FIRST_PSN);
    while (packets--)
        requester_take(&qp, group, 0);
}

static void answer(uint64_t seq, uint8_t syndrome, uint64_t now_ns)
{
    requester_on_ack(&qp, group, psn_add(FIRST_PSN, seq), syndrome, now_ns);
}

static void the_window_closes_with_an_ack_request_and_opens_with_the_ack(void **state)
{
    (void)state;
    start(FLOWS("window = 3;"), 1);
    assert_false(requester_take(&qp, group, 0).ack_req);
    assert_int_equal(qp.deadline_ns, TIME_NEVER);
    assert_true(requester_take(&qp, group, 50).ack_req);
    assert_false(requester_can_send(&qp));
    assert_int_equal(qp.deadline_ns, 50 + TIMEOUT_NS);
    answer(2, ROCE_SYNDROME_ACK, 100);
    assert_int_equal(qp.limit, 6);
    assert_int_equal(qp.deadline_ns, TIME_NEVER);
}

static void stale_and_unsent_psns_change_nothing(void **state)
{
    (void)state;
    start(FLOWS(""), 8);
    answer(3, ROCE_SYNDROME_ACK, 0);
    answer(2, ROCE_SYNDROME_NAK_SEQUENCE, 0);
    answer(8, ROCE_SYNDROME_ACK, 0);
    assert_int_equal(qp.acked, 4);
    assert_int_equal(qp.next, 8);
}

static void a_nak_goes_back_and_a_late_ack_goes_forward_again(void **state)
{
    (void)state;
    start(FLOWS(""), 10);
    answer(3, ROCE_SYNDROME_NAK_SEQUENCE, 0);

    struct request_packet request = requester_take(&qp, group, 0);

    assert_int_equal(request.seq, 3);
    assert_int_equal(request.place, PLACE_LAST);
    answer(7, ROCE_SYNDROME_ACK, 0);
    request = requester_take(&qp, group, 0);
    assert_int_equal(request.seq, 8);
    assert_int_equal(request.place, PLACE_FIRST);
}

static void timeouts_use_up_the_retries_and_progress_restores_them(void **state)
{
    (void)state;
    start(FLOWS("retries = 1;"), 4);
    assert_true(requester_on_deadline(&qp, group));
    assert_int_equal(qp.next, 0);
    answer(0, ROCE_SYNDROME_ACK, 0);
    requester_on_deadline(&qp, group);
    assert_true(requester_can_send(&qp));
    requester_on_deadline(&qp, group);
    assert_int_equal(qp.state, REQUESTER_FAILED);
    assert_false(requester_can_send(&qp));
}

static void rnr_waits_and_a_fatal_nak_ends_it(void **state)
{
    (void)state;
    start(FLOWS("verb = \"send\";"), 8);
    answer(4, ROCE_SYNDROME_RNR | 1, 7);
    assert_false(requester_can_send(&qp));
    assert_int_equal(qp.deadline_ns, 7 + 10 * NS_PER_US);
    assert_false(requester_on_deadline(&qp, group));
    assert_int_equal(requester_take(&qp, group, 0).seq, 4);
    answer(4, ROCE_SYNDROME_NAK_ACCESS, 0);
    assert_int_equal(qp.state, REQUESTER_FAILED);
}

static void start_reads(void)
{
    start(FLOWS("verb = \"read\"; depth = 2;"), 0);
    requester_take_read(&qp, group, 0);
    requester_take_read(&qp, group, 0);
    assert_false(requester_can_send(&qp));
}

static void a_gap_in_read_responses_is_asked_for_once(void **state)
{
    (void)state;
    start_reads();
    requester_on_read_data(&qp, group, FIRST_PSN, 0);
    requester_on_read_data(&qp, group, psn_add(FIRST_PSN, 2), 0);
    assert_int_equal(requester_take_read(&qp, group, 0).position, 1);
    requester_on_read_data(&qp, group, psn_add(FIRST_PSN, 3), 0);
    assert_int_equal(qp.next, 4);
}

static void a_gap_in_read_responses_does_not_cancel_an_rnr_wait(void **state)
{
    (void)state;
    start_reads();
    answer(4, ROCE_SYNDROME_RNR | 1, 0);
    requester_on_read_data(&qp, group, psn_add(FIRST_PSN, 2), 0);
    assert_int_equal(qp.deadline_ns, 10 * NS_PER_US);
}

static void the_plain_way_agrees_with_the_full_one(void **state)
{
    uint32_t plain = 0;

    (void)state;
    start(SCENARIO("np", "flows = ({ message = 11000; ack_every = 4; window = 95; });"), 0);
    while (requester_can_send(&qp)) {
        struct requester twin = qp;
        enum packet_place place = requester_place(&qp, group->message_packets);
        bool ack_req = requester_take_any(&qp, group, 0), is_plain = requester_is_plain(&twin);

        assert_int_equal(is_plain, place == PLACE_MIDDLE && !ack_req);
        if (!is_plain)
            continue;
        plain++;
        twin.next++;
        assert_memory_equal(&twin, &qp, sizeof(qp));
    }
    assert_true(plain > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_window_closes_with_an_ack_request_and_opens_with_the_ack),
        cmocka_unit_test(stale_and_unsent_psns_change_nothing),
        cmocka_unit_test(a_nak_goes_back_and_a_late_ack_goes_forward_again),
        cmocka_unit_test(timeouts_use_up_the_retries_and_progress_restores_them),
        cmocka_unit_test(rnr_waits_and_a_fatal_nak_ends_it),
        cmocka_unit_test(a_gap_in_read_responses_is_asked_for_once),
        cmocka_unit_test(a_gap_in_read_responses_does_not_cancel_an_rnr_wait),
        cmocka_unit_test(the_plain_way_agrees_with_the_full_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
