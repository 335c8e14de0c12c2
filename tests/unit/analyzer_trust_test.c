/* Each invariant, broken on purpose, and the counting of packets. */
#include "analyzer/measures/transport/psn_set.h"
#include "analyzer/stats/histogram.h"
#include "common/util/random.h"
#include "tests/unit/analyzer_rig.h"

/* Marks `spacing_ns` apart until `until_ns`; every 50th draws an ACK and a CNP. */
static struct rig *traffic(struct rig *rig, double spacing_ns, double until_ns)
{
    for (int i = 0; i * spacing_ns < until_ns; i++) {
        rig_send(rig, i * spacing_ns, 0);
        if (i % 50 == 0) {
            rig_reply(rig, i * spacing_ns + 10, 0, ROCE_ACK);
            rig_reply(rig, i * spacing_ns + 3000, 0, ROCE_CNP);
        }
    }
    return rig;
}

static struct rig *healthy(void)
{
    return traffic(RIG_OPEN("seed=1"), RIG_FRAME_NS, 2e6);
}

/* Exactly this invariant broke, or with NULL none. */
static void expect_broken(struct rig *rig, const char *name)
{
    json_t *row;
    size_t i;

    assert_int_equal(rig_analyze(rig), name ? EXIT_NO_VERDICT : EXIT_CLEAN);
    assert_int_equal(json_is_true(rig_get(rig, "valid", NULL)), !name);
    json_array_foreach (rig_get(rig, "invariants", NULL), i, row)
        assert_int_equal(json_is_false(json_object_get(row, "held")),
                         name && strcmp(member_text(row, "name"), name) == 0);
    if (name)
        assert_non_null(strstr(rig->result.verdict, name));
    if (name && strcmp(name, "run_completed") != 0)
        assert_null(rig_get(rig, "measured", "np.cnp_interval"));
    rig_close(rig);
}

static void a_shortfall_is_ours_unless_the_requester_was_held_back(void **state)
{
    struct rig *rig;

    (void)state;
    expect_broken(healthy(), NULL);
    expect_broken(traffic(RIG_OPEN("seed=1"), 2 * RIG_FRAME_NS, 2e6), "stimulus_rate");
    expect_broken(traffic(RIG_OPEN("flows.window=50"), 2 * RIG_FRAME_NS, 2e6), NULL);
    expect_broken(traffic(RIG_OPEN("flows.messages=1000"), RIG_FRAME_NS, 1e5), NULL);
    expect_broken(traffic(RIG_OPEN("flows.messages=9000"), RIG_FRAME_NS, 1e5), "stimulus_rate");
    expect_broken(traffic(RIG_OPEN("phases=({at=\"1ms\"; rate=\"0%\";})"), RIG_FRAME_NS, 1e6),
                  NULL);
    rig = traffic(RIG_OPEN("seed=1"), RIG_FRAME_NS, 1e6);
    rig_reply(rig, 1e6, 0, ROCE_ACK)->syndrome = ROCE_SYNDROME_NAK_SEQUENCE;
    expect_broken(rig, NULL);
}

static void lateness_is_judged_at_the_resolution(void **state)
{
    (void)state;
    for (int coarse = 0; coarse <= 1; coarse++) {
        struct rig *rig = healthy();

        rig->trial.resolution_ns = coarse ? 1000 : 1;
        for (size_t i = 1000; i < 1100; i++)
            rig->records[i].aux = 500;
        expect_broken(rig, coarse ? NULL : "packet_spacing");
    }
}

/* A sent record's time has been moved by its lateness already. */
static void lateness_does_not_move_a_frame_again(void **state)
{
    struct rig *punctual = healthy(), *late = healthy();

    (void)state;
    for (size_t i = late->count - 64; i < late->count; i++)
        late->records[i].aux = late->records[i].kind == RECORD_SENT ? 100 * NS_PER_US : 0;
    rig_analyze(punctual);
    rig_analyze(late);
    assert_non_null(rig_get(late, "measured", "throughput.sent"));
    assert_true(json_equal(rig_get(late, "measured", "throughput.sent"),
                           rig_get(punctual, "measured", "throughput.sent")));
    rig_close(punctual);
    rig_close(late);
}

static void the_other_invariants_break_by_name(void **state)
{
    struct rig *rig = healthy();

    (void)state;
    rig_add(rig, (struct record){ .kind = RECORD_GAP, .flow = FLOW_NONE });
    expect_broken(rig, "no_drops");
    rig = healthy();
    rig->trial.counts[COUNTER_PORT_RX_DROPS] = 1;
    expect_broken(rig, "no_drops");
    rig = healthy();
    rig_add(rig, (struct record){ .kind = RECORD_PAUSE, .flow = FLOW_NONE, .opcode = 3, .aux = 9 });
    expect_broken(rig, "no_pause");
    rig = healthy();
    rig_add(rig, (struct record){ .kind = RECORD_PAUSE, .flow = FLOW_NONE, .opcode = 2, .aux = 9 });
    rig_add(rig, (struct record){
                     .time_ns = 2100000, .kind = RECORD_PAUSE, .flow = FLOW_NONE, .opcode = 3 });
    expect_broken(rig, NULL);
    expect_broken(traffic(RIG_OPEN("seed=1"), 0.9 * RIG_FRAME_NS, 2e6), "link_rate");
    rig = RIG_OPEN("flows.messages=1");
    rig_send(rig, 0, 0);
    expect_broken(rig, "device_answered");
    rig = healthy();
    rig->trial.complete = false;
    rig->trial.stop_ns = TIME_NEVER;
    expect_broken(rig, "run_completed");
    rig = healthy();
    rig->source.interrupted = true;
    expect_broken(rig, "run_completed");
}

static void a_frame_counts_once_and_only_if_it_left(void **state)
{
    struct rig *rig = RIG_OPEN("role=cp");
    struct record arrival;

    (void)state;
    rig_send(rig, 0, 0)->flags = RECORD_DROPPED;
    rig->sent[0] = 0;
    rig_send(rig, 100, 0)->tos = ROCE_ECT0;
    arrival = rig->records[1];
    arrival.kind = RECORD_RECEIVED;
    arrival.tos = ROCE_CE;
    rig_add(rig, arrival);
    rig_analyze(rig);
    assert_int_equal(json_integer_value(rig_get(rig, "packets", "roce")), 1);
    assert_int_equal(json_integer_value(rig_get(rig, "packets", "ce")), 1);
    assert_int_equal(json_integer_value(rig_get(rig, "packets", "retransmitted")), 0);
    rig_close(rig);
}

static void a_psn_set_agrees_with_a_plain_table(void **state)
{
    struct random random = { 1 };
    struct psn_set set = { 0 };
    bool used[500] = { false };

    (void)state;
    for (int i = 0; i < 2000; i++) {
        size_t step = (size_t)(random_unit(&random) * 500);

        assert_int_equal(psn_set_add(&set, psn_add(PSN_MASK - 250, step)), used[step]);
        used[step] = true;
    }
    psn_set_free(&set);
}

static void percentiles_hold_the_true_value(void **state)
{
    static struct histogram histogram;
    struct estimate median;

    (void)state;
    for (uint64_t i = 1; i < 200000; i++)
        histogram_add(&histogram, i);
    histogram_add(&histogram, UINT64_MAX);
    median = histogram_percentile(&histogram, 0.5);
    assert_true(median.low <= 100000 && median.high >= 100000);
    assert_true(median.high - median.low < 3500);
    assert_true(histogram_percentile(&histogram, 1).value > 1.8e19);
    assert_near(student_t95(10), 2.228, 0.001);
}

static void a_gate_times_a_nic_of_any_number(void **state)
{
    struct rig *rig = RIG_OPEN("measures=[\"round_trip\"]", "flows.qps=2", "flows.message=1024");

    (void)state;
    rig->plan.groups[0].conf.first_receiver = 255;
    rig->plan.groups[0].conf.receivers = 2;
    for (int i = 1; i <= 8; i++) {
        rig_send(rig, i * 10e3, 1);
        rig_reply(rig, i * 10e3 + 3e3, 1, ROCE_ACK);
    }
    rig_analyze(rig);
    assert_non_null(rig_get(rig, "measured", "gate.np.round_trip"));
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gate_times_a_nic_of_any_number),
        cmocka_unit_test(a_shortfall_is_ours_unless_the_requester_was_held_back),
        cmocka_unit_test(lateness_is_judged_at_the_resolution),
        cmocka_unit_test(lateness_does_not_move_a_frame_again),
        cmocka_unit_test(the_other_invariants_break_by_name),
        cmocka_unit_test(a_frame_counts_once_and_only_if_it_left),
        cmocka_unit_test(a_psn_set_agrees_with_a_plain_table),
        cmocka_unit_test(percentiles_hold_the_true_value),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
