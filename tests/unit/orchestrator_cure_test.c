/* When a change counts as a cure, with a twin whose runs are scripted. */
#include "primary/orchestrator/twin/twin.h"
#include "tests/unit/support.h"

#define FABRIC                                                                                     \
    "kind = \"model\"; hosts = ({ name = \"h\"; nics = ({ name = \"n\"; device = \"model\";"       \
    "roles = [\"sender\"]; address = \"198.18.0.2\"; }); });"

static struct measurement known(const char *key, double number)
{
    return (struct measurement){
        .key = key, .device = "h n", .value = value_of(number), .low = number, .high = number
    };
}

/* '.' is a healthy run, 'm' one that only loses QPs, and 'C' a collapse of the goodput. */
static const struct search_result *result_of(char outcome)
{
    struct search_result result = { .ran = true };

    APPEND(result.measurements, known("symptom.collapse", outcome != '.'));
    APPEND(result.measurements, known("e2e.goodput", outcome == 'C' ? 18e9 : 90e9));
    return arena_copy(&result, sizeof(result));
}

static const struct search_result *run(void *script, const char *testbed,
                                       const struct scenario *load, const char *purpose)
{
    (void)testbed;
    return strstr(purpose, "rp.first_cut") ? result_of(((char *)script)[load->seed - 1])
                                           : result_of('C');
}

static const struct twin_attempt *mend_first_cut(const char *script)
{
    struct config config;
    struct error err;
    struct search_result cut = { .observed = { .round_trip_ns = 5000 } };
    struct trial_request request = { .scenario.name = "incast" };
    struct search search = { .steps = &(struct search_step){ &request, .result = result_of('C') },
                             .step_count = 1 };
    const struct scenario *shown = NULL;

    assert_int_equal(config_load(&(struct config_request){ .testbed.text = FABRIC }, &config, &err),
                     0);
    APPEND(cut.measurements, known("rp.first_cut", 0.9));

    struct twin_report report = twin_examine(
        twin_from_trials(&config.testbed, "run", &(struct twin_trial){ .result = &cut }, NULL),
        &search, (struct twin_runner){ run, (void *)script }, &shown);

    config_free(&config);
    assert_null(report.absent);
    assert_string_equal(report.checks->attempts->changes->key, "rp.first_cut");
    return report.checks->attempts;
}

static void a_cure_survives_one_mild_relapse_in_seven_runs(void **state)
{
    (void)state;
    assert_true(mend_first_cut("...C")->cures);
    assert_false(mend_first_cut("...C")->relapsed);
    assert_true(mend_first_cut(".m.....")->cures);
    assert_true(mend_first_cut(".m.....")->relapsed);
    assert_false(mend_first_cut(".m....m")->cures);
    assert_false(mend_first_cut(".C.....")->cures);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cure_survives_one_mild_relapse_in_seven_runs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
