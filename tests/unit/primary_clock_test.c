/* Fits of a NIC's clock to the host's, on synthetic clocks whose truth is known. */
#include <math.h>

#include "common/util/random.h"
#include "primary/ports/pci/alignment.h"
#include "tests/unit/support.h"

#define EPOCH_TICKS UINT64_C(1798000000000000000) /* as a NIC in real-time mode shows */
#define GAP_NS (20 * NS_PER_MS)

struct nic {
    uint64_t first_ticks;
    double ticks_per_ns;
    struct random random;
};

static struct nic make_nic(uint64_t seed)
{
    static const double nominal[] = { 0.078125, 0.15625, 1 };
    struct nic nic = { .first_ticks = seed % 2 ? EPOCH_TICKS : 12345,
                       .random = random_stream(seed, 0) };

    nic.ticks_per_ns = nominal[seed % 3] * (1 + 200e-6 * (random_unit(&nic.random) - 0.5));
    return nic;
}

static uint64_t ticks_at(const struct nic *nic, uint64_t ns)
{
    return nic->first_ticks + (uint64_t)((double)ns * nic->ticks_per_ns);
}

static uint64_t up_to(struct nic *nic, uint64_t most)
{
    return random_next(&nic->random) % most;
}

/* A read across PCIe, whose instant lies anywhere in its bracket. */
static struct clock_reading read_at(struct nic *nic, uint64_t ns)
{
    return (struct clock_reading){ ticks_at(nic, ns), ns - 100 - up_to(nic, 900),
                                   ns + 100 + up_to(nic, 200) };
}

/* One frame in four waits for a poller that was interrupted. */
static struct clock_sample sample_at(struct nic *nic, uint64_t ns)
{
    return (struct clock_sample){ ticks_at(nic, ns),
                                  ns + 700 + up_to(nic, up_to(nic, 4) ? 3000 : 200000) };
}

static double miss_ns(const struct clock_fit *fit, const struct nic *nic, uint64_t ns)
{
    return fabs(clock_fit_since_ns(fit, ticks_at(nic, ns), ns));
}

static double clock_miss_ns(const struct port_clock *clock, const struct nic *nic, uint64_t ns)
{
    struct clock_fit line = { .base_ticks = clock->base_ticks,
                              .base_ns = clock->base_ns,
                              .ns_per_tick = clock->ns_per_tick };

    return miss_ns(&line, nic, ns);
}

static void readings_bound_the_error_inside_and_beyond_them(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct nic nic = make_nic(seed);
        struct clock_reading readings[10];
        struct clock_fit fit;
        size_t count = 2 + seed % 9;

        for (size_t i = 0; i < count; i++)
            readings[i] = read_at(&nic, NS_PER_S + i * GAP_NS);
        assert_true(clock_fit_readings(readings, count, &fit));
        assert_true(fit.error_ns < 2000);
        for (uint64_t ns = 0; ns < 5 * NS_PER_S; ns += 7 * NS_PER_MS)
            assert_true(miss_ns(&fit, &nic, ns) <= clock_fit_error_ns(&fit, ns));
    }
}

static void a_clock_that_stands_or_falls_has_no_fit(void **state)
{
    struct clock_reading readings[] = { { 500, 0, 10 }, { 500, 100, 110 }, { 400, 200, 210 } };
    struct clock_fit fit;

    (void)state;
    assert_false(clock_fit_readings(readings, 1, &fit));
    assert_false(clock_fit_readings(readings, 2, &fit));
    assert_false(clock_fit_readings(readings + 1, 2, &fit));
}

static void the_envelope_passes_under_late_polls(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct nic nic = make_nic(seed);
        struct clock_sample samples[500];
        struct clock_fit fit;

        for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
            samples[i] = sample_at(&nic, NS_PER_S + i * NS_PER_MS);
        assert_false(clock_fit_envelope(samples, 15, 2000, &fit));
        assert_true(clock_fit_envelope(samples, ARRAY_SIZE(samples), 2000, &fit));
        assert_true(fabs(fit.ns_per_tick * nic.ticks_per_ns - 1) < 2e-6);
        assert_true(fit.error_ns < 5000);
        for (uint64_t ns = NS_PER_S; ns < 3 * NS_PER_S; ns += 7 * NS_PER_MS)
            assert_true(miss_ns(&fit, &nic, ns) <= clock_fit_error_ns(&fit, ns));
    }
}

static void one_short_burst_gives_no_slope(void **state)
{
    struct nic nic = make_nic(1);
    struct clock_sample samples[100];
    struct clock_fit fit;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
        samples[i] =
            (struct clock_sample){ ticks_at(&nic, i * 5000), i * 5000 + up_to(&nic, 3000) };
    assert_false(clock_fit_envelope(samples, ARRAY_SIZE(samples), 2000, &fit));
}

/* Returns the time of the last reading. */
static uint64_t begin_trial(struct alignment *alignment, struct nic *nic, struct port_clock *clock)
{
    uint64_t ns = NS_PER_S;

    *alignment = (struct alignment){ .poll_delay_ns = 2000 };
    assert_false(alignment_begin(alignment, clock, ns, TIME_NEVER));
    for (int i = 0; i < 8; i++)
        alignment_add_reading(alignment, read_at(nic, ns += GAP_NS));
    assert_true(alignment_begin(alignment, clock, ns, TIME_NEVER));
    return ns;
}

static void a_long_trial_follows_a_clock_that_changes_its_pace(void **state)
{
    static struct alignment alignment;

    (void)state;
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct nic nic = make_nic(seed);
        struct port_clock clock;
        uint64_t ns = begin_trial(&alignment, &nic, &clock);
        double worst_ns = 0;

        for (int i = 0; i < 3000; i++) {
            uint64_t ticks = ticks_at(&nic, ns);

            nic.ticks_per_ns *= 1 + 2e-9; /* it warms up: 6 ppm in the minute */
            nic.first_ticks += ticks - ticks_at(&nic, ns);
            ns += GAP_NS;
            worst_ns = fmax(worst_ns, clock_miss_ns(&clock, &nic, ns));
            alignment_add_reading(&alignment, read_at(&nic, ns));
            alignment_add_sample(&alignment, sample_at(&nic, ns));
            alignment_follow(&alignment, ns);
        }
        assert_in_range(alignment_end(&alignment), (uint64_t)worst_ns, 5000);
        assert_false(alignment.refuted);
    }
}

static void drift_while_qps_connect_is_not_the_trials(void **state)
{
    static struct alignment alignment;
    struct nic nic = make_nic(1);
    struct port_clock clock;
    uint64_t ns = begin_trial(&alignment, &nic, &clock) + 300 * NS_PER_S;

    (void)state;
    assert_true(clock_miss_ns(&clock, &nic, ns) > 10000);
    alignment_add_reading(&alignment, read_at(&nic, ns));
    alignment_arm(&alignment, ns);
    assert_in_range(alignment_end(&alignment), (uint64_t)clock_miss_ns(&clock, &nic, ns), 2000);
}

static void a_step_of_the_clock_shows_in_its_trial_alone(void **state)
{
    static struct alignment alignment;

    (void)state;
    for (int sign = -1; sign < 2; sign += 2) {
        struct nic nic = make_nic(5);
        struct port_clock clock;
        uint64_t ns = begin_trial(&alignment, &nic, &clock);

        nic.first_ticks += (uint64_t)(sign * 30 * (int64_t)NS_PER_MS);
        for (int i = 0; i < 8; i++) {
            alignment_add_reading(&alignment, read_at(&nic, ns += GAP_NS));
            alignment_follow(&alignment, ns);
        }
        assert_true(alignment_end(&alignment) > 29 * NS_PER_MS);
        assert_true(alignment_begin(&alignment, &clock, ns, TIME_NEVER));
        assert_true(clock_miss_ns(&clock, &nic, ns) < 2000);
        assert_true(alignment_end(&alignment) < 2000);
    }
}

static void timestamps_of_another_clock_refute_the_readings(void **state)
{
    static struct alignment alignment;
    struct nic read = make_nic(4), stamps = make_nic(5);
    struct port_clock clock;
    uint64_t ns = begin_trial(&alignment, &read, &clock);

    (void)state;
    for (int i = 0; i < 300; i++)
        alignment_add_sample(&alignment, sample_at(&stamps, ns += NS_PER_MS));
    assert_true(alignment_end(&alignment) > NS_PER_S);
    assert_true(alignment.refuted);

    alignment_add_reading(&alignment, read_at(&read, ns));
    assert_false(alignment_begin(&alignment, &clock, ns + 20 * NS_PER_S, 25 * NS_PER_US));
    assert_true(alignment_begin(&alignment, &clock, ns, 25 * NS_PER_US));
    assert_in_range(clock_miss_ns(&clock, &stamps, ns), 0, alignment_end(&alignment));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(readings_bound_the_error_inside_and_beyond_them),
        cmocka_unit_test(a_clock_that_stands_or_falls_has_no_fit),
        cmocka_unit_test(the_envelope_passes_under_late_polls),
        cmocka_unit_test(one_short_burst_gives_no_slope),
        cmocka_unit_test(a_long_trial_follows_a_clock_that_changes_its_pace),
        cmocka_unit_test(drift_while_qps_connect_is_not_the_trials),
        cmocka_unit_test(a_step_of_the_clock_shows_in_its_trial_alone),
        cmocka_unit_test(timestamps_of_another_clock_refute_the_readings),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
