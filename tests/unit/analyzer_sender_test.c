/* The sender's measures, on firmware that is not the model and on senders that are not DCQCN. */
#include "analyzer/measures/rp/plateau.h"
#include "tests/unit/analyzer_made_sender.h"

#define CUT "conf/rp/cut.cfg"
#define CUT_GAP "conf/rp/cut-gap.cfg"
#define RECOVERY "conf/rp/recovery.cfg"
#define FLOOR "conf/rp/floor.cfg"
#define NO_CNP "conf/rp/no-cnp.cfg"

static struct rig *analyzed(const char *scenario, const struct made_firmware *firmware, int status)
{
    struct rig *rig = made_run(scenario, NULL, firmware);

    if (rig_analyze(rig) != status)
        fail_msg("%s", rig->result.verdict);
    return rig;
}

static void expect_inside(const json_t *entry, const char *key, double truth)
{
    const json_t *high = json_object_get(entry, "high");

    if (!entry || member_number(entry, "low") > truth || (high && json_number_value(high) < truth))
        fail_msg("%s is %g, but came out as %s", key, truth, json_dumps(entry, 0));
}

static void expect_figure(const struct rig *rig, const char *key, double truth)
{
    const json_t *entry = rig_get(rig, "measured", key);

    if (!entry)
        fail_msg("%s: %s", key, json_dumps(rig_get(rig, "undetermined", key), 0));
    expect_inside(entry, key, truth);
}

static void expect_no_figure(const struct rig *rig, const char *key, const char *reason)
{
    assert_null(rig_get(rig, "measured", key));
    if (!strstr(rig_reason(rig, key), reason))
        fail_msg("%s: %s", key, json_dumps(rig_get(rig, "undetermined", key), 0));
}

static void expect_finding(const struct rig *rig, const char *key)
{
    const json_t *finding = rig_first_finding(rig);

    assert_string_equal(member_text(finding, "key"), key);
    assert_string_equal(member_text(finding, "role"), "rp");
    assert_string_equal(member_text(finding, "device"), "model sender0");
}

static void expect_controller(const struct rig *rig, const char *name)
{
    assert_string_equal(member_text(rig_get(rig, "measured", "rp.controller"), "value"), name);
    assert_int_equal(json_is_false(rig_value(rig, "rp.dcqcn")), !text_is(name, "dcqcn"));
}

static void a_cut_that_comes_a_period_late_is_measured(void **state)
{
    struct made_firmware firmware = made_defaults;
    struct rig *rig;

    (void)state;
    firmware.timing = MADE_LATE;
    rig = analyzed(CUT, &firmware, 0);
    /* Alpha has decayed for three ticks by the time of the cut. */
    expect_figure(rig, "rp.first_cut", 1 - pow(MADE_ALPHA_KEPT, 3) / 2);
    expect_figure(rig, "rp.alpha_half_life", -MADE_TICK_NS / log2(MADE_ALPHA_KEPT));
    rig_close(rig);
}

static void a_truncated_alpha_halves_sooner(void **state)
{
    struct made_firmware firmware = made_defaults;
    double ticks = 0;
    struct rig *rig;

    (void)state;
    firmware.truncates_alpha = true;
    for (unsigned alpha = 1024; alpha > 512; alpha = alpha * 1019 / 1024)
        ticks++;
    rig = analyzed(CUT, &firmware, 0);
    expect_figure(rig, "rp.first_cut", 0.5);
    expect_figure(rig, "rp.alpha_half_life", ticks * MADE_TICK_NS);
    rig_close(rig);
}

static void the_gap_between_cuts_holds_whatever_becomes_of_an_early_cnp(void **state)
{
    (void)state;
    for (enum made_timing timing = MADE_DEFERS; timing <= MADE_LATE; timing++) {
        struct made_firmware firmware = made_defaults;
        const json_t *entry;
        struct rig *rig;

        firmware.timing = timing;
        rig = analyzed(CUT_GAP, &firmware, 0);
        if (!(entry = rig_get(rig, "measured", "rp.decrease_period")))
            entry = rig_get(rig, "undetermined", "rp.decrease_period");
        expect_inside(entry, "rp.decrease_period", 4e3);
        assert_in_range(member_count(entry, "high") - member_count(entry, "low"), 1, 400);
        rig_close(rig);
    }
}

static void trains_that_miss_the_gap_give_a_bound(void **state)
{
    struct made_firmware firmware = made_defaults;
    struct rig *rig;

    (void)state;
    firmware.decrease_ns = 4.7e3;
    rig = analyzed(CUT_GAP, &firmware, 0);
    expect_no_figure(rig, "rp.decrease_period", "roughly");
    expect_inside(rig_get(rig, "undetermined", "rp.decrease_period"), "the bound", 4.7e3);
    rig_close(rig);
}

static void the_recovery_is_measured_whatever_the_threshold(void **state)
{
    (void)state;
    for (int threshold = 1; threshold <= 5; threshold += 4) {
        struct made_firmware firmware = made_defaults;
        struct rig *rig;

        firmware.timing = MADE_LATE;
        firmware.truncates_alpha = true;
        firmware.threshold = threshold;
        firmware.reset_bytes = 1.7e6;
        rig = analyzed(RECOVERY, &firmware, 0);
        expect_controller(rig, "dcqcn");
        expect_figure(rig, "rp.increase_period", 300e3);
        expect_figure(rig, "rp.byte_reset", 1.7e6);
        expect_figure(rig, "rp.ai_rate", 5e6);
        expect_figure(rig, "rp.hai_rate", 50e6);
        rig_close(rig);
    }
}

static void a_byte_counter_that_is_off_gives_a_bound(void **state)
{
    struct made_firmware firmware = made_defaults;
    struct rig *rig;

    (void)state;
    firmware.reset_bytes = INFINITY;
    rig = analyzed(RECOVERY, &firmware, 0);
    expect_figure(rig, "rp.increase_period", 300e3);
    expect_no_figure(rig, "rp.byte_reset", "every step came from the timer");
    expect_figure(rig, "rp.ai_rate", 5e6);
    expect_no_figure(rig, "rp.hai_rate", "waits for steps by bytes");
    rig_close(rig);
}

static void the_floor_is_measured_only_once_it_is_reached(void **state)
{
    struct made_firmware firmware = made_defaults;
    struct rig *rig = analyzed(FLOOR, &firmware, 0);

    (void)state;
    expect_figure(rig, "rp.min_rate", 100e6);
    rig_close(rig);
    firmware.first_cut = 0.995;
    rig = analyzed(FLOOR, &firmware, 0);
    expect_no_figure(rig, "rp.min_rate", "had not settled");
    rig_close(rig);
}

static void a_sender_that_ignores_cnps_is_a_finding(void **state)
{
    static const char *const scenarios[] = { CUT, CUT_GAP, RECOVERY, FLOOR };
    struct made_firmware firmware = made_defaults;

    (void)state;
    firmware.control = MADE_DEAF;
    for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
        struct rig *rig = analyzed(scenarios[i], &firmware, 1);

        expect_finding(rig, "rp.heeds_cnp");
        expect_no_figure(rig, "rp.first_cut", "does not slow down on CNPs");
        rig_close(rig);
    }
}

static void recovering_between_trains_of_cnps_is_no_finding(void **state)
{
    /* Stretched, the QP ends before the second train; at a lower load it outlasts them all. */
    static const char *const sets[] = { "flows.rate=100%", "flows.rate=10Gbps",
                                        "flows.rate=1Gbps" };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(sets); i++) {
        struct rig *rig = made_run(RECOVERY, (const char *const[]){ "duration=2s", sets[i], NULL },
                                   &made_defaults);

        assert_int_equal(rig_analyze(rig), EXIT_CLEAN);
        assert_false(json_is_false(rig_value(rig, "rp.heeds_cnp")));
        rig_close(rig);
    }
}

static void what_is_declared_does_not_decide_whether_cnps_are_heeded(void **state)
{
    static const char *const sets[] = { "declared.rp.min_rate=60Gbps", "declared.rp.first_cut=0.99",
                                        "declared.rp.increase_period=1us", NULL };
    static const char *const scenarios[] = { CUT, FLOOR };
    struct made_firmware firmware = made_defaults;

    (void)state;
    firmware.control = MADE_DEAF;
    for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
        struct rig *rig = made_run(scenarios[i], sets, &firmware);

        assert_int_equal(rig_analyze(rig), EXIT_FINDING);
        expect_finding(rig, "rp.heeds_cnp");
        rig_close(rig);
    }
}

static void a_mild_sender_is_not_said_to_ignore_cnps(void **state)
{
    static const char *const scenarios[] = { CUT, CUT_GAP, RECOVERY, FLOOR };
    static const char *const loads[] = { "flows.rate=85%", "flows.rate=400Mbps" };
    struct made_firmware firmware = made_defaults;

    (void)state;
    firmware.first_cut = 0.9;
    firmware.decrease_ns = 16e3;
    firmware.increase_ns = 55e3;
    firmware.min_bps = 500e6;
    for (size_t i = 0; i < 2 * ARRAY_SIZE(scenarios); i++) {
        struct rig *rig =
            made_run(scenarios[i / 2], (const char *const[]){ loads[i % 2], NULL }, &firmware);

        rig_analyze(rig);
        assert_false(json_is_false(rig_value(rig, "rp.heeds_cnp")));
        rig_close(rig);
    }
}

static void a_cut_that_stays_above_the_load_is_no_finding(void **state)
{
    static const char *const sets[] = { "flows.rate=10Gbps", "duration=40ms", NULL };
    struct rig *rig = made_run(CUT, sets, &made_defaults);

    (void)state;
    assert_int_equal(rig_analyze(rig), EXIT_CLEAN);
    expect_no_figure(rig, "rp.heeds_cnp", "too slowly for a cut to show");
    rig_close(rig);
}

static void timelines_end_where_room_runs_out(void **state)
{
    struct rig *rig = made_run(FLOOR, NULL, &made_defaults);
    struct timelines timelines = { 0 };
    size_t half = rig->count / 2;

    (void)state;
    qsort(rig->records, rig->count, sizeof(*rig->records), rig_compare);
    result_open(&rig->result);
    assert_int_equal(timelines_begin(&timelines, &rig->trial), 0);
    assert_int_equal(timelines_records(&timelines, &rig->trial, rig->records, half), 0);
    timelines.pager.spill.full = true;
    assert_int_equal(
        timelines_records(&timelines, &rig->trial, rig->records + half, rig->count - half), 0);
    assert_int_equal(timelines.flows->departures.count + timelines.flows->cnps.count, half + 1);
    assert_int_equal(timeline_stop_ns(timelines.flows, &timelines), rig->records[half].time_ns);
    timelines_warn_if_cut(&timelines, &rig->result);
    assert_non_null(strstr(rig->result.warnings->text, "TMPDIR"));
    assert_int_equal(timelines_leave(&timelines), 0);
    rig_close(rig);
}

/* Doubles could not hold the squares of a row of departures that spans the silence. */
static void a_long_silence_does_not_split_a_steady_rate(void **state)
{
    enum {
        BEFORE = 1000100,
        PACKETS = 2 * BEFORE
    };
    struct sent_packet *sent = g_new(struct sent_packet, PACKETS);
    struct timeline timeline = { .departures = { .items = sent, .count = PACKETS } };
    struct plateaus plateaus;

    (void)state;
    for (size_t i = 0; i < PACKETS; i++)
        sent[i] =
            (struct sent_packet){ 800.0 * (double)i + (i < BEFORE ? 0 : 2e9), 8000.0 * (double)i };
    plateaus_find(&timeline, PACKETS, &(struct source_trial){ .resolution_ns = 1000 }, &plateaus);
    assert_int_equal(plateaus.count, 2);
    assert_int_equal(plateaus.items[1].first, BEFORE);
    for (size_t i = 0; i < plateaus.count; i++)
        assert_int_equal(llround(plateaus.items[i].rate_bps / 1e3), 10000000);
    g_free(sent);
}

static void another_controller_is_named_and_not_fitted(void **state)
{
    (void)state;
    for (enum made_control control = MADE_ADDITIVE; control <= MADE_RESTORING; control++) {
        struct made_firmware firmware = made_defaults;
        struct rig *rig;

        firmware.control = control;
        rig = analyzed(CUT, &firmware, 0);
        expect_controller(rig, "other");
        expect_no_figure(rig, "rp.first_cut", "does not behave like DCQCN");
        rig_close(rig);
        rig = analyzed(RECOVERY, &firmware, 0);
        expect_no_figure(rig, "rp.increase_period", "steps");
        expect_no_figure(rig, "rp.ai_rate", "steps");
        rig_close(rig);
    }
}

static void slowing_with_no_cnp_is_no_finding(void **state)
{
    struct made_firmware firmware = made_defaults;
    struct rig *rig;

    (void)state;
    firmware.control = MADE_DELAY_BASED;
    rig = analyzed(NO_CNP, &firmware, 0);
    assert_true(json_is_true(rig_value(rig, "rp.slows_without_cnp")));
    assert_non_null(strstr(rig->result.verdict, "with no CNP"));
    rig_close(rig);

    /* With so little posted, the delay itself would slow any sender. */
    rig = made_run(NO_CNP, (const char *const[]){ "flows.depth=2", NULL }, &firmware);
    assert_int_equal(rig_analyze(rig), 0);
    expect_no_figure(rig, "rp.slows_without_cnp", "to tell");
    rig_close(rig);
}

static void a_class_that_is_held_to_its_share_is_a_finding(void **state)
{
    struct made_firmware firmware = made_defaults;
    struct rig *rig;

    (void)state;
    firmware.class_share = 0.5;
    rig = analyzed("conf/rp/ets-shares.cfg", &firmware, 1);
    expect_finding(rig, "rp.uses_idle_bandwidth");
    expect_figure(rig, "rp.class_share", 0.5);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_that_comes_a_period_late_is_measured),
        cmocka_unit_test(a_truncated_alpha_halves_sooner),
        cmocka_unit_test(the_gap_between_cuts_holds_whatever_becomes_of_an_early_cnp),
        cmocka_unit_test(trains_that_miss_the_gap_give_a_bound),
        cmocka_unit_test(the_recovery_is_measured_whatever_the_threshold),
        cmocka_unit_test(a_byte_counter_that_is_off_gives_a_bound),
        cmocka_unit_test(the_floor_is_measured_only_once_it_is_reached),
        cmocka_unit_test(a_sender_that_ignores_cnps_is_a_finding),
        cmocka_unit_test(recovering_between_trains_of_cnps_is_no_finding),
        cmocka_unit_test(what_is_declared_does_not_decide_whether_cnps_are_heeded),
        cmocka_unit_test(a_mild_sender_is_not_said_to_ignore_cnps),
        cmocka_unit_test(a_cut_that_stays_above_the_load_is_no_finding),
        cmocka_unit_test(timelines_end_where_room_runs_out),
        cmocka_unit_test(a_long_silence_does_not_split_a_steady_rate),
        cmocka_unit_test(another_controller_is_named_and_not_fitted),
        cmocka_unit_test(slowing_with_no_cnp_is_no_finding),
        cmocka_unit_test(a_class_that_is_held_to_its_share_is_a_finding),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
