#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/util/random.h"
#include "primary/orchestrator/experiment/clock.h"

static void the_tightest_round_trip_sets_the_offset(void **state)
{
    struct host_clock clock = { 0 };

    (void)state;
    host_clock_sample(&clock, 10000, 19000, 300);
    host_clock_sample(&clock, 20000, 20200, 10100);
    host_clock_sample(&clock, 30000, 35000, 24900);
    assert_int_equal(40000 + clock.offset_ns, 30000);
    assert_int_equal(clock.worst_trip_ns, 9000);
    assert_int_equal(host_clock_error_ns(&clock, 1, 0), 0);
}

static void a_common_start_lies_within_the_stated_error(void **state)
{
    struct random random = random_stream(1, 0);

    (void)state;
    for (int round = 0; round < 1000; round++) {
        struct host_clock clocks[2] = { 0 };
        uint64_t true_ns[2] = { random_next(&random), random_next(&random) };

        for (uint64_t i = 0; i < 16; i++) {
            uint64_t read_ns = i * NS_PER_S + random_next(&random) % NS_PER_MS;

            host_clock_sample(&clocks[i % 2], i * NS_PER_S,
                              read_ns + random_next(&random) % NS_PER_MS, read_ns + true_ns[i % 2]);
        }
        uint64_t apart_ns = (clocks[0].offset_ns - true_ns[0]) - (clocks[1].offset_ns - true_ns[1]);

        assert_true(min_u64(apart_ns, -apart_ns) <= host_clock_error_ns(clocks, 2, 0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_round_trip_sets_the_offset),
        cmocka_unit_test(a_common_start_lies_within_the_stated_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
