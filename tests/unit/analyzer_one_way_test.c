#include <math.h>

#include "common/util/random.h"
#include "tests/unit/analyzer_rig.h"

#define KEY "one_way.sender_0.delay_p50"

struct pair {
    double offset_ns, drift; /* of the receiver's clock */
    double out_ns, back_ns;  /* 0: all are lost */
    bool one_host;
};

static double far_ns(const struct pair *pair, double near_ns)
{
    return near_ns * (1 + pair->drift) + pair->offset_ns;
}

static void pass(struct rig *rig, uint32_t flow, double sent_ns, double arrived_ns)
{
    struct record record = *rig_send(rig, sent_ns, flow);

    record.kind = RECORD_RECEIVED;
    record.time_ns = (uint64_t)arrived_ns;
    rig_add(rig, record);
}

static struct rig *analyze(struct pair pair)
{
    struct rig *rig = RIG_OPEN("role=cp", "duration=100ms", "measures=[\"one_way\"]",
                               "flows=({ rate = 0; }, { rate = 0; reverse = true; })");
    struct random random = random_stream(1, 0);

    rig->plan.flows[0].end[SIDE_RESPONDER].host = !pair.one_host;
    rig->plan.flows[1].end[SIDE_REQUESTER].host = !pair.one_host;
    for (int i = 10; i < 1000; i++) {
        double now_ns = i * 1e5;

        pass(rig, 0, now_ns, far_ns(&pair, now_ns + pair.out_ns + 100 * random_unit(&random)));
        if (pair.back_ns > 0)
            pass(rig, 1, far_ns(&pair, now_ns), now_ns + pair.back_ns + 100 * random_unit(&random));
    }
    assert_int_equal(rig_analyze(rig), EXIT_CLEAN);
    return rig;
}

static void offset_and_drift_are_taken_out_of_the_delay(void **state)
{
    struct rig *rig = analyze((struct pair){ -4e5, 80e-6, 3000, 3000, false });
    json_t *drift =
        json_object_get(rig_get(rig, "observed", "one_way.sender_0.clock"), "drift_ppm");

    (void)state;
    assert_true(fabs(member_number(rig_get(rig, "measured", KEY), "value") - 3050) < 50);
    assert_true(fabs(json_number_value(json_array_get(drift, 1)) - 80) < 0.5);
    rig_close(rig);
}

static void the_interval_covers_unequal_ways(void **state)
{
    struct rig *rig = analyze((struct pair){ 2e5, -30e-6, 9000, 1000, false });
    json_t *delay = rig_get(rig, "measured", KEY);

    (void)state;
    assert_true(member_number(delay, "low") <= 9050 && member_number(delay, "high") >= 9050);
    rig_close(rig);
}

static void only_two_clocks_need_a_way_back(void **state)
{
    struct rig *rig = analyze((struct pair){ .offset_ns = 2e5, .out_ns = 3000 });

    (void)state;
    assert_non_null(rig_get(rig, "undetermined", KEY));
    rig_close(rig);
    rig = analyze((struct pair){ .out_ns = 3000, .one_host = true });
    assert_true(fabs(member_number(rig_get(rig, "measured", KEY), "value") - 3050) < 50);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(offset_and_drift_are_taken_out_of_the_delay),
        cmocka_unit_test(the_interval_covers_unequal_ways),
        cmocka_unit_test(only_two_clocks_need_a_way_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
