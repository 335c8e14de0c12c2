/* The switch's measures, on records from a queue that is simulated here and not by the model. */
#include <math.h>

#include "analyzer/measures/cp/curve.h"
#include "analyzer/measures/cp/transits.h"
#include "analyzer/verdict/verdict.h"
#include "common/util/random.h"
#include "tests/unit/analyzer_rig.h"

#define EGRESS_FRAME_NS (2 * RIG_FRAME_NS) /* 50 Gb/s */
#define PACKETS 30000U
#define QUIET_PACKETS 50U
#define PATH_NS 3000.0

#define OPEN(measures) RIG_OPEN("role=cp", "duration=6ms", "flows.rate=0", ("measures=" measures))

struct device {
    double kmin, kmax, pmax, buffer; /* in bytes; a kmax of 0 never marks */
    double offset_ns, drift;         /* of the receiver's clock */
    double noise_ns;
    double surplus; /* of the load over the egress */
    uint8_t ecn, mark_to;
};

static const struct device plain = { .kmin = 100e3,
                                     .kmax = 600e3,
                                     .pmax = 0.4,
                                     .buffer = 8e6,
                                     .noise_ns = 150,
                                     .surplus = 0.03,
                                     .ecn = ROCE_ECT0,
                                     .mark_to = ROCE_CE };

static double chance_at(const struct device *device, double depth)
{
    if (device->kmax == 0 || depth <= device->kmin)
        return 0;
    return depth > device->kmax
               ? 1
               : device->pmax * (depth - device->kmin) / (device->kmax - device->kmin);
}

static struct record *arrive(struct rig *rig, struct record record, double time_ns)
{
    record.kind = RECORD_RECEIVED;
    record.time_ns = (uint64_t)time_ns;
    record.port = 1;
    return rig_add(rig, record);
}

/* A light load, a slow overload and, once the queue has drained, a light load. Marks at enqueue. */
static void simulate(struct rig *rig, const struct device *device)
{
    struct random random = random_stream(7, 0);
    double now_ns = 0, free_ns = 0;

    for (unsigned i = 0; i < PACKETS; i++) {
        bool quiet = i < QUIET_PACKETS || i >= PACKETS - QUIET_PACKETS;
        struct record *sent;
        double depth;

        now_ns += quiet ? 4 * EGRESS_FRAME_NS : EGRESS_FRAME_NS / (1 + device->surplus);
        if (i == PACKETS - QUIET_PACKETS)
            now_ns = fmax(now_ns, free_ns + EGRESS_FRAME_NS);
        sent = rig_send(rig, now_ns, 0);
        sent->tos = (uint8_t)(26 << 2 | device->ecn);
        depth = floor(fmax(free_ns - now_ns, 0) / EGRESS_FRAME_NS) * RIG_FRAME_BYTES;
        if (depth + RIG_FRAME_BYTES > device->buffer)
            continue;
        free_ns = fmax(free_ns, now_ns) + EGRESS_FRAME_NS;

        struct record *came = arrive(rig, *sent,
                                     (free_ns + PATH_NS) * (1 + device->drift) + device->offset_ns +
                                         device->noise_ns * random_unit(&random));

        if (random_unit(&random) < chance_at(device, depth))
            came->tos = (uint8_t)(26 << 2 | device->mark_to);
    }
}

static void assert_holds(const struct rig *rig, const char *key, double truth, double width_share)
{
    const json_t *entry = rig_get(rig, "measured", key);
    double low = member_number(entry, "low"), high = member_number(entry, "high");

    if (!entry || low > truth || high < truth || high - low > width_share * truth)
        fail_msg("%s is %g, and was measured as %g to %g", key, truth, low, high);
}

static double figure_of(const struct rig *rig, const char *key)
{
    assert_non_null(rig_get(rig, "measured", key));
    return member_number(rig_get(rig, "measured", key), "value");
}

static void the_curve_is_found_whatever_the_receivers_clock(void **state)
{
    /* With the second offset, packets seem to arrive before they left. */
    static const double clocks[][2] = { { 0, 0 }, { -3500, 0 }, { 1e6, 150e-6 }, { 0, -150e-6 } };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(clocks); i++) {
        struct rig *rig = OPEN("[\"marking\", \"scheduler\", \"transit\"]");
        struct device device = plain;

        device.offset_ns = clocks[i][0];
        device.drift = clocks[i][1];
        simulate(rig, &device);
        assert_int_equal(rig_analyze(rig), EXIT_CLEAN);
        assert_holds(rig, "cp.rate", 50e9, 0.01);
        assert_holds(rig, "cp.kmin", device.kmin, 0.2);
        assert_holds(rig, "cp.kmax", device.kmax, 0.03);
        assert_holds(rig, "cp.pmax", device.pmax, 0.1);
        assert_string_equal(member_text(rig_get(rig, "measured", "cp.mark_point"), "value"),
                            "enqueue");
        assert_true(fabs(member_number(rig_get(rig, "observed", "baseline"), "drift_ppm") -
                         device.drift * 1e6) < 5);
        assert_true(figure_of(rig, "marking.once_drained") == 0);
        assert_non_null(rig_get(rig, "undetermined", "cp.scheduler")); /* one sender cannot tell */
        rig_close(rig);
    }
}

static json_t *measured_by(struct rig *rig)
{
    simulate(rig, &plain);
    rig_analyze(rig);

    json_t *measured = json_deep_copy(rig_get(rig, "measured", NULL));

    rig_close(rig);
    return measured;
}

/* Some share their packets, and tracing the egress changes those. */
static void a_measure_gives_the_same_beside_others(void **state)
{
    json_t *all = measured_by(OPEN("[\"marking\", \"buffer\", \"transit\", \"one_way\"]"));
    json_t *alone[] = { measured_by(OPEN("[\"buffer\"]")), measured_by(OPEN("[\"transit\"]")),
                        measured_by(OPEN("[\"one_way\"]")) };
    const char *key;
    json_t *figure;

    (void)state;
    assert_non_null(json_object_get(alone[1], "transit.dscp_26.delay_p99"));
    assert_non_null(json_object_get(alone[2], "one_way.sender_0.delay_p99"));
    for (size_t i = 0; i < ARRAY_SIZE(alone); i++) {
        json_object_foreach (alone[i], key, figure)
            assert_true(json_equal(figure, json_object_get(all, key)));
        json_decref(alone[i]);
    }
    json_decref(all);
}

static void noise_and_drift_are_no_queue(void **state)
{
    struct rig *rig = OPEN("[\"marking\", \"buffer\", \"scheduler\", \"transit\"]");
    struct device device = plain;

    (void)state;
    device.surplus = -0.1;
    device.drift = 180e-6;
    simulate(rig, &device);
    assert_int_equal(rig_analyze(rig), EXIT_CLEAN);
    assert_true(figure_of(rig, "transit.dscp_26.delay_p99") < 1.2 * device.noise_ns);
    assert_non_null(strstr(rig_reason(rig, "cp.kmin"), "no queue formed"));
    assert_null(rig_get(rig, "measured", "cp.rate"));
    assert_null(rig_get(rig, "measured", "cp.buffer"));
    rig_close(rig);
}

static void drops_with_no_marks_are_a_finding(void **state)
{
    struct rig *rig = OPEN("[\"buffer\"]");
    struct device device = plain;

    (void)state;
    device.kmax = 0;
    device.buffer = 500e3;
    simulate(rig, &device);
    assert_int_equal(rig_analyze(rig), EXIT_FINDING);
    assert_holds(rig, "cp.buffer", device.buffer, 0.01);
    assert_string_equal(member_text(rig_first_finding(rig), "key"), "cp.marking");
    rig_close(rig);
}

static void only_ect_may_become_ce(void **state)
{
    static const uint8_t changes[][2] = { { ROCE_NOT_ECT, ROCE_CE }, { ROCE_CE, ROCE_ECT0 } };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        struct rig *rig = OPEN("[\"buffer\"]");
        struct device device = plain;

        device.ecn = changes[i][0];
        device.mark_to = changes[i][1];
        simulate(rig, &device);
        assert_int_equal(rig_analyze(rig), EXIT_FINDING);
        assert_string_equal(member_text(rig_first_finding(rig), "key"), "cp.ecn_field");
        rig_close(rig);
    }
}

/* Across the wrap of the PSN, with a duplicate, and with the last packet among the lost. */
static void loss_and_reordering_are_counted_by_psn(void **state)
{
    struct rig *rig = OPEN("[\"transit\"]");

    (void)state;
    for (unsigned i = 0; i < 1000; i++) {
        struct record *sent = rig_send(rig, i * 1000.0, 0);

        sent->tos = 26 << 2 | ROCE_ECT0;
        if (i % 100 != 99)
            arrive(rig, *sent, i * 1000.0 + PATH_NS + (i % 110 == 10 ? 1500 : 0));
        if (i == 5)
            arrive(rig, *sent, 500000);
    }
    assert_int_equal(rig_analyze(rig), EXIT_CLEAN);
    assert_true(fabs(figure_of(rig, "transit.dscp_26.lost") - 10.0 / 1000) < 1e-9);
    assert_true(fabs(figure_of(rig, "transit.dscp_26.reordered") - 9.0 / 990) < 1e-9);
    rig_close(rig);
}

static void a_psn_that_comes_round_again_is_another_packet(void **state)
{
    struct rig *rig = OPEN("[\"transit\"]");

    (void)state;
    for (unsigned i = 0; i < 1000; i++) {
        struct record *sent = rig_send(rig, i * 1000.0, 0);

        rig->sent[0] += (PSN_MASK + 1) / 256 - 1;
        sent->tos = 26 << 2 | ROCE_ECT0;
        if (i < 500 || i % 10)
            arrive(rig, *sent, i * 1000.0 + PATH_NS);
    }
    assert_int_equal(rig_analyze(rig), EXIT_CLEAN);
    assert_true(fabs(figure_of(rig, "transit.dscp_26.lost") - 50.0 / 1000) < 1e-9);
    assert_true(figure_of(rig, "transit.dscp_26.delay_p99") == 0);
    rig_close(rig);
}

static void packets_in_flight_when_room_runs_out_are_not_lost(void **state)
{
    struct rig *rig = OPEN("[\"transit\"]");
    struct transits transits = { 0 };
    size_t half;

    (void)state;
    simulate(rig, &plain);
    qsort(rig->records, rig->count, sizeof(*rig->records), rig_compare);
    half = rig->count / 2;
    result_open(&rig->result);
    assert_int_equal(transits_begin(&transits, &rig->trial), 0);
    assert_int_equal(transits_records(&transits, &rig->trial, rig->records, half), 0);
    transits.lists.spill.full = true;
    assert_int_equal(
        transits_records(&transits, &rig->trial, rig->records + half, rig->count - half), 0);
    assert_int_equal(transits.arrivals.count, transits.sent.count);
    transits_settle(&transits, &rig->trial, &rig->result);
    assert_in_range(transits.sent.count, PACKETS / 2 + 100, PACKETS / 2 + 500);
    for (size_t i = 0; i < transits.sent.count; i++)
        assert_int_equal(transits_sent(&transits, i).fate, TRANSIT_ARRIVED);
    assert_non_null(strstr(rig->result.warnings->text, "TMPDIR"));
    assert_int_equal(transits_leave(&transits), 0);
    rig_close(rig);
}

struct entry {
    double time_ns;
    struct record record;
};

static int by_entry(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

/* Four unequal paths take packets at random. They meet before `queues` queues, or after. */
static void spray(struct rig *rig, unsigned queues)
{
    struct entry *entries = calloc(PACKETS, sizeof(*entries));
    struct random random = random_stream(9, 0);
    double now_ns = 0, free_ns[4] = { 0 }, frame_ns = EGRESS_FRAME_NS * queues;

    assert_non_null(entries);
    for (unsigned i = 0; i < PACKETS; i++) {
        now_ns += i < QUIET_PACKETS ? 20 * EGRESS_FRAME_NS : EGRESS_FRAME_NS / 1.2;
        entries[i].record = *rig_send(rig, now_ns, 0);
        entries[i].record.syndrome = (uint8_t)(random_next(&random) % 4);
        entries[i].time_ns = now_ns + entries[i].record.syndrome * 500.0;
    }
    qsort(entries, PACKETS, sizeof(*entries), by_entry);
    for (const struct entry *entry = entries; entry < entries + PACKETS; entry++) {
        double *own_ns = &free_ns[entry->record.syndrome % queues];

        *own_ns = fmax(*own_ns, entry->time_ns) + frame_ns;
        arrive(rig, entry->record, *own_ns + PATH_NS + plain.noise_ns * random_unit(&random) / 8);
    }
    free(entries);
}

static void sprayed_paths_count_only_if_each_has_a_queue(void **state)
{
    (void)state;
    for (unsigned queues = 1; queues <= 4; queues *= 4) {
        struct rig *rig = OPEN("[\"scheduler\"]");

        spray(rig, queues);
        assert_int_equal(rig_analyze(rig), EXIT_CLEAN);
        assert_true(figure_of(rig, "cp.paths") == queues);
        assert_true(fabs(figure_of(rig, "cp.rate") / 50e9 - 1) < 0.01);
        rig_close(rig);
    }
}

static void a_port_that_ignores_its_pause_blames_no_headroom(void **state)
{
    struct rig *rig = OPEN("[\"headroom\"]");
    struct pause_time pause = { .received = true, .priority = 3, .frames = 1, .ns = 1000 };
    struct snapshot port = { .host = "model", .name = "p0", .device = "model", .paused = &pause };
    struct device device = plain;

    (void)state;
    device.buffer = 500e3;
    device.surplus = 1;
    rig->trial.reports.snapshots = &port;
    simulate(rig, &device);
    assert_int_equal(rig_analyze(rig), EXIT_CLEAN);
    assert_non_null(strstr(rig_reason(rig, "cp.headroom"), "did not seem to stop"));
    rig_close(rig);
}

static struct curve fit_samples(const struct device *device, uint64_t seed, double strays)
{
    struct curve_samples *samples = calloc(1, sizeof(*samples));
    struct random random = random_stream(seed, 0);
    struct curve curve;

    assert_non_null(samples);
    samples->frame_bytes = RIG_FRAME_BYTES;
    for (unsigned i = 0; i < PACKETS; i++) {
        double depth = floor(random_unit(&random) * 700) * RIG_FRAME_BYTES;
        bool marked = random_unit(&random) < chance_at(device, depth);

        curve_add(samples, depth, marked != (random_unit(&random) < strays));
    }
    curve_fit(samples, &curve);
    free(samples);
    return curve;
}

static bool covers(struct estimate estimate, double truth)
{
    return estimate.low <= truth && truth <= estimate.high;
}

static void intervals_hold_the_truth_as_often_as_they_claim(void **state)
{
    unsigned kmin = 0, kmax = 0, pmax = 0;

    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct curve curve = fit_samples(&plain, seed, 0);

        kmin += covers(curve.kmin_bytes, plain.kmin);
        kmax += covers(curve.kmax_bytes, plain.kmax);
        pmax += covers(curve.pmax, plain.pmax);
    }
    assert_true(kmin >= 35 && kmax >= 35 && pmax >= 35);
}

static void curves_of_other_shapes(void **state)
{
    struct device device = plain;
    struct curve curve = fit_samples(&plain, 1, 0.005);

    (void)state;
    assert_true(fabs(curve.kmin_bytes.value / plain.kmin - 1) < 0.15);
    device.pmax = 1; /* no step at kmax */
    curve = fit_samples(&device, 1, 0);
    assert_true(covers(curve.kmax_bytes, device.kmax) && curve.pmax.value > 0.97);
    device.kmin = device.kmax; /* nothing but a step */
    curve = fit_samples(&device, 1, 0);
    assert_true(curve.steps && covers(curve.kmin_bytes, device.kmin) &&
                covers(curve.kmax_bytes, device.kmax));
    device = plain;
    device.kmax = 2e6; /* beyond the deepest queue */
    curve = fit_samples(&device, 1, 0);
    assert_true(curve.ramps && !curve.saturates);
}

static bool merges_with_a_fine_knee(int value, int low, int high)
{
    struct measurement rough = {
        .key = "cp.kmin", .value = value_of(value), .low = low, .high = high
    };
    struct measurement fine = {
        .key = "cp.kmin", .value = value_of(50000), .low = 49000, .high = 51000
    };
    struct result result;

    result_open(&result);
    APPEND(result.trials, (struct trial_result){ .measurements = &rough });
    APPEND(result.trials, (struct trial_result){ .measurements = &fine });
    verdict_merge_trials(&result);
    return measurement_known(result.measurements, "cp.kmin");
}

static void a_rough_figure_that_just_misses_does_not_void_a_fine_one(void **state)
{
    (void)state;
    assert_true(merges_with_a_fine_knee(40000, 32000, 48000));
    assert_false(merges_with_a_fine_knee(30000, 26000, 34000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_curve_is_found_whatever_the_receivers_clock),
        cmocka_unit_test(a_measure_gives_the_same_beside_others),
        cmocka_unit_test(noise_and_drift_are_no_queue),
        cmocka_unit_test(drops_with_no_marks_are_a_finding),
        cmocka_unit_test(only_ect_may_become_ce),
        cmocka_unit_test(loss_and_reordering_are_counted_by_psn),
        cmocka_unit_test(a_psn_that_comes_round_again_is_another_packet),
        cmocka_unit_test(packets_in_flight_when_room_runs_out_are_not_lost),
        cmocka_unit_test(sprayed_paths_count_only_if_each_has_a_queue),
        cmocka_unit_test(a_port_that_ignores_its_pause_blames_no_headroom),
        cmocka_unit_test(intervals_hold_the_truth_as_often_as_they_claim),
        cmocka_unit_test(curves_of_other_shapes),
        cmocka_unit_test(a_rough_figure_that_just_misses_does_not_void_a_fine_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
