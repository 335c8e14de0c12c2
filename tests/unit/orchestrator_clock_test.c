#include "common/util/random.h"
#include "primary/orchestrator/run/clock.h"
#include "tests/unit/support.h"

static void the_tightest_round_trip_sets_the_offset(void **state)
{
    struct host_clock clock = { 0 };
    uint64_t error_ns;

    (void)state;
    host_clock_sample(&clock, 10000, 19000, 300);
    host_clock_sample(&clock, 20000, 20200, 10100);
    host_clock_sample(&clock, 30000, 35000, 24900);
    assert_int_equal(40000 + clock.offset_ns, 30000);
    assert_int_equal(clock.worst_trip_ns, 9000);
    host_clock_start(&clock, 40000, 1000);
    host_clock_errors(&clock, 1, 1000, &error_ns);
    assert_int_equal(error_ns, 0);
}

struct made_host {
    uint64_t origin_ns;
    double drift;
};

static uint64_t reading_ns(const struct made_host *host, uint64_t ours_ns)
{
    return host->origin_ns + ours_ns + (uint64_t)(int64_t)(host->drift * (double)ours_ns);
}

static void ask(struct host_clock *clock, const struct made_host *host, uint64_t from_ns,
                struct random *random)
{
    for (uint64_t asked_ns = from_ns; asked_ns < from_ns + 8 * NS_PER_MS; asked_ns += NS_PER_MS) {
        uint64_t read_ns = asked_ns + 10 + random_next(random) % (200 * NS_PER_US);

        host_clock_sample(clock, asked_ns, read_ns + 10 + random_next(random) % (200 * NS_PER_US),
                          reading_ns(host, read_ns));
    }
}

static void drifting_clocks_stay_within_the_stated_error(void **state)
{
    const uint64_t start_ns = NS_PER_S, span_ns = 100 * NS_PER_S;
    struct random random = random_stream(1, 0);

    (void)state;
    for (int round = 0; round < 200; round++) {
        struct host_clock clocks[2] = { 0 };
        struct made_host hosts[2];
        uint64_t errors_ns[2], worst_ns = 0;

        for (size_t i = 0; i < 2; i++) {
            hosts[i] =
                (struct made_host){ random_next(&random), (random_unit(&random) - 0.5) * 200e-6 };
            ask(&clocks[i], &hosts[i], start_ns - 100 * NS_PER_MS, &random);
            host_clock_start(&clocks[i], start_ns, span_ns);
            ask(&clocks[i], &hosts[i], start_ns + span_ns, &random);

            struct clock_offset_range drift = host_clock_drift(&clocks[i]);

            assert_true(drift.low <= hosts[i].drift && hosts[i].drift <= drift.high);
            assert_true(drift.high - drift.low < 8e-6);
        }
        host_clock_errors(clocks, 2, span_ns, errors_ns);
        for (uint64_t now_ns = start_ns; now_ns <= start_ns + span_ns; now_ns += span_ns / 4) {
            uint64_t apart_ns = (reading_ns(&hosts[0], now_ns) - host_clock_start_ns(&clocks[0])) -
                                (reading_ns(&hosts[1], now_ns) - host_clock_start_ns(&clocks[1]));

            worst_ns = max_u64(worst_ns, min_u64(apart_ns, -apart_ns));
        }
        assert_in_range(errors_ns[0], worst_ns, worst_ns + 800 * NS_PER_US);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_round_trip_sets_the_offset),
        cmocka_unit_test(drifting_clocks_stay_within_the_stated_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
