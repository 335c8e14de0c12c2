/* The keys of a suite. */
#include "common/config/expect.h"
#include "common/config/suite.h"

/* clang-format off */
static const struct key test_keys[] = {
    { "scenario", KEY_TEXT, FIELD(struct test_conf, scenario),
      .help = "A short name, or a path from the suite's folder." },
    { "name", KEY_TEXT, FIELD(struct test_conf, name), .derived = "the scenario's",
      .help = "What reports and baselines call the test." },
    { "set", KEY_TEXT, LIST(struct test_conf, sets, set_count, 256), "",
      .help = "KEY=VALUE, as --set takes it, for the scenario, declared. or tolerance." },
    { "expect", KEY_ENTRIES, LIST(struct test_conf, expect, expect_count, SCENARIO_EXPECT_MAX), "",
      .table = &expect_table, .help = "Added to the scenario's; they replace its own for a key." },
    { 0 },
};

static const struct key_table test_table = KEY_TABLE("test", test_keys,
    "A test is a scenario and what it must show.");

static const struct key suite_keys[] = {
    { "description", KEY_TEXT, FIELD(struct suite, description), "", .help = "What it covers." },
    { "tests", KEY_ENTRIES, LIST(struct suite, tests, test_count, SUITE_TESTS_MAX),
      .table = &test_table, .help = "They run in this order." },
    { 0 },
};

const struct key_table suite_table = KEY_TABLE("suite", suite_keys,
    "A suite lists the tests that `anytest suite` runs.");
/* clang-format on */
