#include <math.h>

#include "common/util/clock_offset.h"
#include "common/util/random.h"
#include "tests/unit/support.h"

#define SPAN_NS 1e9

struct link {
    double offset_ns, drift, step_ns; /* the far clock; it steps in the middle of the span */
    double out_ns, back_ns, queue_ns;
};

static double between(struct random *random, double low, double high)
{
    return low + (high - low) * random_unit(random);
}

static double offset_at(const struct link *link, double time_ns)
{
    return link->offset_ns + link->drift * time_ns + (time_ns > SPAN_NS / 2 ? link->step_ns : 0);
}

static struct clock_offset probe(const struct link *link, int count, struct random *random)
{
    struct clock_offset probes = { .span_ns = SPAN_NS };

    for (int i = 0; i < count; i++) {
        double left_ns = SPAN_NS * i / count;
        double there_ns = left_ns + link->out_ns + between(random, 0, link->queue_ns);
        double far_ns = there_ns + offset_at(link, there_ns);

        clock_offset_add_out(&probes, left_ns, far_ns);
        clock_offset_add_back(&probes, far_ns,
                              there_ns + link->back_ns + between(random, 0, link->queue_ns));
    }
    return probes;
}

static void assert_covers(struct clock_offset_range range, double truth)
{
    assert_true(range.low <= truth && truth <= range.high);
    assert_true(range.low <= range.value && range.value <= range.high);
}

static void the_ranges_hold_the_truth_however_unequal_the_ways(void **state)
{
    struct random random = random_stream(1, 0);

    (void)state;
    for (int round = 0; round < 200; round++) {
        struct link link = { .offset_ns = between(&random, -1e9, 1e9),
                             .drift = between(&random, -900e-6, 900e-6),
                             .out_ns = between(&random, 10, 1e5),
                             .back_ns = between(&random, 10, 1e3),
                             .queue_ns = between(&random, 0, 1e6) };
        struct clock_offset probes = probe(&link, 1 + round, &random);
        struct clock_offset_fit fit;

        assert_true(clock_offset_fit(&probes, &fit));
        assert_covers(fit.drift, link.drift);
        for (int part = -1; part <= 3; part++)
            assert_covers(clock_offset_offset(&probes, &fit, part * SPAN_NS / 2),
                          offset_at(&link, part * SPAN_NS / 2));
    }
}

static void equal_ways_give_the_offset_in_spite_of_queues(void **state)
{
    struct link link = { -7e5, 37e-6, .out_ns = 2000, .back_ns = 2000, .queue_ns = 50000 };
    struct random random = random_stream(2, 0);
    struct clock_offset probes = probe(&link, 20000, &random);
    struct clock_offset_fit fit;

    (void)state;
    assert_true(clock_offset_fit(&probes, &fit));
    struct clock_offset_range offset = clock_offset_offset(&probes, &fit, SPAN_NS / 2);

    assert_true(fabs(offset.value - offset_at(&link, SPAN_NS / 2)) < 50);
    assert_true(offset.high - offset.low < 4400);
    assert_true(fabs(fit.round_trip_ns - 4000) < 100);
    assert_true(fabs(fit.drift.value - link.drift) < 0.2e-6);
    assert_true(fit.drift.high - fit.drift.low < 10e-6);
}

static void a_clock_that_steps_is_seen_and_covered(void **state)
{
    struct link link = { .step_ns = 3e5, .out_ns = 2000, .back_ns = 2000 };
    struct random random = random_stream(3, 0);
    struct clock_offset probes = probe(&link, 1000, &random);
    struct clock_offset_fit fit;

    (void)state;
    assert_true(clock_offset_fit(&probes, &fit));
    assert_true(fit.round_trip_ns < 0);
    assert_covers(clock_offset_offset(&probes, &fit, 0), 0);
    assert_covers(clock_offset_offset(&probes, &fit, SPAN_NS), link.step_ns);
}

static void one_way_alone_fits_nothing(void **state)
{
    struct clock_offset probes = { .span_ns = SPAN_NS };
    struct clock_offset_fit fit;

    (void)state;
    assert_false(clock_offset_fit(&probes, &fit));
    clock_offset_add_out(&probes, 0, 10);
    assert_false(clock_offset_fit(&probes, &fit));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ranges_hold_the_truth_however_unequal_the_ways),
        cmocka_unit_test(equal_ways_give_the_offset_in_spite_of_queues),
        cmocka_unit_test(a_clock_that_steps_is_seen_and_covered),
        cmocka_unit_test(one_way_alone_fits_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
