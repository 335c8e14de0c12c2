/* The cnp measure, against a limiter that is written here and shares no code with the model. */
#include <math.h>

#include "common/util/random.h"
#include "tests/unit/analyzer_rig.h"
#include "tests/unit/chance.h"

#define LATENCY_NS 3000

struct device {
    double interval_ns, noise_ns, capacity;
    double spacing_ns; /* of all marks; 0 is back to back */
    enum np_scope scope;
    bool defers; /* a mark that comes too soon is answered when the interval ends */
    uint64_t seed;
};

static uint32_t limiter_of(const struct rig *rig, enum np_scope scope, uint32_t flow)
{
    uint32_t qps = rig->plan.groups[0].conf.qps;

    return (uint32_t[]){ flow, flow / qps, 0, flow % qps }[scope];
}

static void play(struct rig *rig, struct device device)
{
    double spacing_ns = device.spacing_ns ? device.spacing_ns : RIG_FRAME_NS;
    double open_ns[RIG_FLOWS_MAX] = { 0 }, tokens = 16;
    uint64_t tick_ns = rig->trial.resolution_ns;
    struct random random = { device.seed };

    for (uint32_t i = 0; i * spacing_ns < (double)rig->plan.duration_ns; i++) {
        uint32_t flow = i % rig->plan.flow_count;
        double now_ns = i * spacing_ns, *open = &open_ns[limiter_of(rig, device.scope, flow)];
        struct record *cnp;

        rig_send(rig, now_ns, flow);
        if (i % 61 == 0)
            rig_reply(rig, now_ns + LATENCY_NS, flow, ROCE_ACK);
        tokens = device.capacity ? fmin(tokens + device.capacity * spacing_ns / 1e9, 16) : 16;
        if (now_ns < *open || tokens < 1)
            continue;
        if (device.defers && *open)
            now_ns = *open;
        tokens--;
        *open = now_ns + device.interval_ns;
        cnp =
            rig_reply(rig, now_ns + LATENCY_NS + device.noise_ns * normal(&random), flow, ROCE_CNP);
        cnp->time_ns -= cnp->time_ns % tick_ns;
    }
    rig_analyze(rig);
}

static bool holds(const json_t *entry, double truth)
{
    return member_number(entry, "low") <= truth && truth <= member_number(entry, "high");
}

static void expect_interval(struct rig *rig, struct device device)
{
    const json_t *entry;

    play(rig, device);
    entry = rig_get(rig, "measured", "np.cnp_interval");
    if (!holds(entry, device.interval_ns) ||
        fabs(member_number(entry, "value") - device.interval_ns) >
            fmax(0.02 * device.interval_ns, RIG_FRAME_NS))
        fail_msg("interval %.0f, scope %d, seed %d: got %s (%s) %s", device.interval_ns,
                 device.scope, (int)device.seed, quantity(member_number(entry, "value"), "ns"),
                 range_text(member_number(entry, "low"), member_number(entry, "high"), "ns"),
                 rig_reason(rig, "np.cnp_interval"));
    rig_close(rig);
}

static void expect_bound(struct rig *rig, struct device device, const char *reason)
{
    const json_t *entry;

    play(rig, device);
    entry = rig_get(rig, "undetermined", "np.cnp_interval");
    assert_null(rig_get(rig, "measured", "np.cnp_interval"));
    assert_non_null(strstr(member_text(entry, "reason"), reason));
    assert_true(holds(entry, device.interval_ns));
    rig_close(rig);
}

static void one_qp_from_2_to_200_us(void **state)
{
    (void)state;
    for (uint64_t i = 0; i <= 24; i++)
        expect_interval(RIG_OPEN("duration=3ms"),
                        (struct device){ .interval_ns = 2000 * pow(100, (double)i / 24),
                                         .noise_ns = i % 2 ? 0 : 200,
                                         .defers = i % 3 == 1,
                                         .seed = i });
}

static void every_scope_with_several_senders(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < 16; i++)
        expect_interval(RIG_OPEN("flows.senders=3", "flows.qps=2"),
                        (struct device){ .interval_ns = 14000 + 9000 * (double)i,
                                         .noise_ns = i < 8 ? 200 : 0,
                                         .scope = (enum np_scope)(i % 4),
                                         .seed = i });
}

static void a_capacity_is_not_taken_for_the_interval(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < 12; i++)
        expect_interval(RIG_OPEN(i % 2 ? "flows.qps=2" : "flows.qps=1"),
                        (struct device){ .interval_ns = 6000,
                                         .capacity = 30000 + 12000 * (double)i,
                                         .noise_ns = i % 3 ? 200 : 0,
                                         .seed = i });
    expect_bound(RIG_OPEN("flows.qps=32"), (struct device){ .interval_ns = 4000, .capacity = 2e5 },
                 "cap on all");
}

static void noise_and_a_coarse_clock_cancel_over_many_gaps(void **state)
{
    struct rig *coarse = RIG_OPEN("seed=1");

    (void)state;
    coarse->trial.resolution_ns = 1000;
    expect_interval(coarse, (struct device){ .interval_ns = 2500 });
    for (uint64_t seed = 0; seed < 8; seed++)
        expect_interval(RIG_OPEN("seed=1"),
                        (struct device){ .interval_ns = 2000, .noise_ns = 600, .seed = seed });
}

static void thin_evidence_gives_a_bound(void **state)
{
    struct rig *coarse = RIG_OPEN("duration=100us");

    (void)state;
    coarse->trial.resolution_ns = 1000;
    expect_bound(coarse, (struct device){ .interval_ns = 2500 }, "too coarse");
    expect_bound(RIG_OPEN("flows.rate=1%"),
                 (struct device){ .interval_ns = 4000, .spacing_ns = 8848 }, "every CE");
    expect_bound(RIG_OPEN("flows.qps=64"), (struct device){ .interval_ns = 4000 }, "every CE");
    expect_bound(RIG_OPEN("flows.qps=16"), (struct device){ .interval_ns = 4000 }, "only every");
    expect_bound(RIG_OPEN("seed=1"), (struct device){ .interval_ns = 600000 }, "too few");
}

static void latency_comes_from_marks_after_silence(void **state)
{
    struct rig *rig = RIG_OPEN("flows.rate=0.1%");

    (void)state;
    play(rig, (struct device){ .interval_ns = 4000, .spacing_ns = 88480, .noise_ns = 50 });
    assert_true(holds(rig_get(rig, "measured", "np.cnp_latency"), LATENCY_NS));
    rig_close(rig);
    /* Marks closer than the latency: the nearest one before a CNP is not its cause. */
    rig = RIG_OPEN("flows.rate=10%");
    play(rig, (struct device){ .interval_ns = 20000, .spacing_ns = 884.8 });
    assert_true(holds(rig_get(rig, "measured", "np.cnp_latency"), LATENCY_NS));
    rig_close(rig);
}

static void a_departure_takes_two_trials_to_be_a_finding(void **state)
{
    (void)state;
    for (unsigned trials = 1; trials <= 2; trials++) {
        struct rig *rig = RIG_OPEN("declared.np.cnp_interval=4us");

        rig->trials = trials;
        play(rig, (struct device){ .interval_ns = 50000 });
        assert_int_equal(json_array_size(rig_get(rig, "departures", NULL)), 1);
        assert_int_equal(json_array_size(rig_get(rig, "findings", NULL)), trials - 1);
        assert_int_equal(rig->result.status, trials - 1);
        rig_close(rig);
    }
}

static void acknowledged_marks_without_a_cnp_are_a_finding_despite_jitter(void **state)
{
    struct rig *rig = RIG_OPEN("seed=1");

    (void)state;
    for (int i = 0; i < 20; i++)
        rig_send(rig, i * 1000, 0)->aux = 30 * NS_PER_MS;
    rig_reply(rig, 50000, 0, ROCE_ACK);
    assert_int_equal(rig_analyze(rig), EXIT_FINDING);
    assert_true(json_is_false(rig_get(rig, "valid", NULL)));
    assert_non_null(strstr(rig->result.verdict, "sends no CNP"));
    rig_close(rig);
}

static void marks_that_never_arrived_accuse_nobody(void **state)
{
    struct rig *rig = RIG_OPEN("flows.messages=1");

    (void)state;
    rig_send(rig, 0, 0);
    rig->sent[0] = 0;
    rig_send(rig, 10000, 0)->tos = ROCE_ECT0;
    rig_send(rig, 11000, 0)->flags = RECORD_DROPPED;
    rig_reply(rig, 20000, 0, ROCE_ACK);
    assert_int_equal(rig_analyze(rig), EXIT_CLEAN);
    assert_non_null(rig_get(rig, "undetermined", "np.sends_cnp"));
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_qp_from_2_to_200_us),
        cmocka_unit_test(every_scope_with_several_senders),
        cmocka_unit_test(a_capacity_is_not_taken_for_the_interval),
        cmocka_unit_test(noise_and_a_coarse_clock_cancel_over_many_gaps),
        cmocka_unit_test(thin_evidence_gives_a_bound),
        cmocka_unit_test(latency_comes_from_marks_after_silence),
        cmocka_unit_test(a_departure_takes_two_trials_to_be_a_finding),
        cmocka_unit_test(acknowledged_marks_without_a_cnp_are_a_finding_despite_jitter),
        cmocka_unit_test(marks_that_never_arrived_accuse_nobody),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
