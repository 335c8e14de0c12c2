#include <stdlib.h>

#include "tests/unit/support.h"
#include "tx-engine/verbs/drivers/memory_audit.h"
#include "tx-engine/verbs/workload.h"

#define LINK_BPS UINT64_C(100000000000)
/* A WRITE of 1152 bytes and its 98 of headers take 10,000 bits: 1 us at this rate. */
#define MESSAGE_BYTES 1152
#define ONE_PER_US_BPS UINT64_C(10000000000)

static struct plan plan;
static struct workload workload;

static int reset(void **state)
{
    (void)state;
    memset(&plan, 0, sizeof(plan));
    plan.link_bps = LINK_BPS;
    plan.mtu_bytes = 4096;
    return 0;
}

static struct flow_conf *add_group(uint32_t senders, uint32_t qps, uint32_t depth, uint64_t bps)
{
    struct plan_group *group = &plan.groups[plan.group_count];

    *group = (struct plan_group){
        .conf = { .senders = senders,
                  .qps = qps,
                  .depth = depth,
                  .message_bytes = MESSAGE_BYTES,
                  .stop_ns = TIME_NEVER },
        .first_flow = plan.flow_count,
        .flow_count = senders * qps,
        .message_packets = 1,
        .rate_bps = bps,
    };
    for (uint32_t i = 0; i < group->flow_count; i++) {
        struct plan_flow *flow = &plan.flows[plan.flow_count++];

        flow->group = (uint16_t)plan.group_count;
        roce_ip_parse("198.18.0.1", &flow->end[SIDE_REQUESTER].ip);
        roce_ip_parse("198.18.0.2", &flow->end[SIDE_RESPONDER].ip);
    }
    plan.group_count++;
    return &group->conf;
}

static void add_phase(uint64_t at_ns, uint64_t bps)
{
    plan.phases[plan.phase_count++] = (struct plan_phase){
        .at_ns = at_ns, .rate_bps = bps, .has_rate = true, .group = PLAN_ALL_GROUPS
    };
}

static void expect_post(uint64_t now_ns, uint64_t time_ns, uint32_t flow)
{
    struct workload_post post;

    assert_true(workload_take(&workload, now_ns, time_ns + 1, &post));
    assert_int_equal(post.time_ns, time_ns);
    assert_int_equal(post.flow, flow);
}

static uint32_t count_posts(uint64_t now_ns, uint64_t until_ns)
{
    struct workload_post post;
    uint32_t count = 0;

    while (workload_take(&workload, now_ns, until_ns, &post))
        count++;
    return count;
}

static void counts_every_header_of_a_message(void **state)
{
    struct flow_conf *conf = add_group(1, 1, 1, LINK_BPS);

    (void)state;
    assert_int_equal(plan_message_wire_bytes(&plan, plan.groups), 1250);
    conf->message_bytes = 2 * 4096 + 1;
    plan.groups[0].message_packets = 3;
    assert_int_equal(plan_message_wire_bytes(&plan, plan.groups), 8196 + 3 * 82 + 16);
    conf->verb = ROCE_VERB_READ;
    assert_int_equal(plan_message_wire_bytes(&plan, plan.groups), 8196 + 3 * 82 + 2 * 4);
}

static void closed_loop_keeps_its_depth(void **state)
{
    (void)state;
    add_group(1, 2, 2, LINK_BPS)->start_ns = 500;
    workload_start(&workload, &plan, 0);
    assert_int_equal(workload_wake_ns(&workload), 500);
    for (uint32_t i = 0; i < 4; i++)
        expect_post(0, 500, i % 2);
    assert_int_equal(workload_wake_ns(&workload), TIME_NEVER);
    assert_int_equal(workload_complete(&workload, 1, false), 0);
    expect_post(900, 900, 1);
    assert_int_equal(count_posts(900, 9000), 0);
    assert_int_equal(workload_complete(&workload, 1, false), 1);
}

static void pacing_shares_the_rate_among_senders_and_qps(void **state)
{
    (void)state;
    add_group(2, 2, 16, 2 * ONE_PER_US_BPS);
    workload_start(&workload, &plan, 0);
    for (uint32_t slot = 0; slot < 4; slot++) {
        expect_post(0, slot * 1000, slot % 2);
        expect_post(0, slot * 1000, 2 + slot % 2);
    }
    assert_int_equal(workload_wake_ns(&workload), 4000);
}

static void a_full_qp_loses_its_turns(void **state)
{
    (void)state;
    add_group(1, 2, 1, ONE_PER_US_BPS);
    workload_start(&workload, &plan, 0);
    assert_int_equal(count_posts(0, 10000), 2);
    workload_complete(&workload, 1, false);
    expect_post(10000, 11000, 1);
}

static void a_long_stall_is_not_replayed(void **state)
{
    (void)state;
    add_group(1, 2, 4, ONE_PER_US_BPS);
    workload_start(&workload, &plan, 0);
    assert_int_equal(count_posts(80000 * NS_PER_S, 80000 * NS_PER_S + 1), 8);
    assert_int_equal(workload_wake_ns(&workload), 80000 * NS_PER_S + 1000);
}

static void phases_silence_pace_and_close_the_loop(void **state)
{
    (void)state;
    add_group(1, 1, 8, ONE_PER_US_BPS);
    add_phase(1500, 0);
    add_phase(10000, ONE_PER_US_BPS / 2);
    add_phase(13000, LINK_BPS);
    workload_start(&workload, &plan, 0);
    assert_int_equal(count_posts(0, 10000), 2);
    expect_post(0, 10000, 0);
    expect_post(0, 12000, 0);
    expect_post(0, 13000, 0);
    assert_int_equal(count_posts(13000, 13001), 3);
}

static void a_phase_changes_a_crowd_only_by_name(void **state)
{
    (void)state;
    add_group(1, 1, 16, ONE_PER_US_BPS)->crowd = true;
    add_phase(1500, 0);
    add_phase(4500, 0);
    plan.phases[1].group = 0;
    workload_start(&workload, &plan, 0);
    assert_int_equal(count_posts(0, 10000), 5);
}

static void stop_messages_and_failure_end_a_flow(void **state)
{
    (void)state;
    add_group(1, 1, 16, ONE_PER_US_BPS)->stop_ns = 3000;
    add_group(1, 2, 16, ONE_PER_US_BPS)->messages = 2;
    add_group(1, 1, 1, LINK_BPS);
    workload_start(&workload, &plan, 0);
    assert_int_equal(count_posts(0, NS_PER_MS), 3 + 4 + 1);
    workload_complete(&workload, 3, true);
    assert_int_equal(workload_wake_ns(&workload), TIME_NEVER);
}

static void only_our_nics_post(void **state)
{
    (void)state;
    add_group(3, 1, 1, 3 * LINK_BPS);
    plan.flows[0].end[SIDE_REQUESTER].emulated = true;
    plan.flows[1].end[SIDE_REQUESTER].host = 1;
    workload_start(&workload, &plan, 0);
    expect_post(0, 0, 2);
    assert_int_equal(count_posts(0, NS_PER_MS), 0);
}

static void the_audit_tells_ours_from_foreign_and_untouched(void **state)
{
    uint8_t buffer[1000] = { 0 };
    struct memory_audit audit;

    (void)state;
    plan.mtu_bytes = 256;
    plan.seed = 77;
    for (uint32_t i = 0; i < 600; i++)
        buffer[i] = plan_payload_byte(&plan, i % 256);
    buffer[300] = (uint8_t)(buffer[300] % 255 + 1);
    audit = memory_audit(&plan, buffer, sizeof(buffer));
    assert_int_equal(audit.good_bytes, 599);
    assert_int_equal(audit.bad_bytes, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(counts_every_header_of_a_message, reset),
        cmocka_unit_test_setup(closed_loop_keeps_its_depth, reset),
        cmocka_unit_test_setup(pacing_shares_the_rate_among_senders_and_qps, reset),
        cmocka_unit_test_setup(a_full_qp_loses_its_turns, reset),
        cmocka_unit_test_setup(a_long_stall_is_not_replayed, reset),
        cmocka_unit_test_setup(phases_silence_pace_and_close_the_loop, reset),
        cmocka_unit_test_setup(a_phase_changes_a_crowd_only_by_name, reset),
        cmocka_unit_test_setup(stop_messages_and_failure_end_a_flow, reset),
        cmocka_unit_test_setup(only_our_nics_post, reset),
        cmocka_unit_test_setup(the_audit_tells_ours_from_foreign_and_untouched, reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
