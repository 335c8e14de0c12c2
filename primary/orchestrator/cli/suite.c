/* anytest suite: each test of a file on each NIC of its role, repeated while the analyzer asks. */
#include <errno.h>
#include <glib.h>

#include "common/config/nics.h"
#include "common/config/suite.h"
#include "primary/orchestrator/cli/run_command.h"
#include "primary/orchestrator/search/diagnosis.h"

#define BASELINE_FILE "baseline.json"
#define TRIALS_OF_A_TEST_MAX 8 /* the analyzer asks for fewer */
#define TITLE_MAX 120          /* of a test, for its trials' labels */

/* A test on one NIC, which the testbed can run. */
struct planned_test {
    struct planned_test *next;
    struct config config; /* borrows its lists */
    const char *title;
    uint32_t index; /* among the rows */
};

struct suite_job {
    const struct options *options;
    struct suite suite;
    struct config *loaded; /* one for each test of the file */
    struct planned_test *tests;
    bool tests_a_nic;
    json_t *rows;      /* for the trace; they include the tests that are skipped */
    json_t *scenarios; /* for --resume */
    json_t *baseline;  /* or NULL */
};

static int run_test(struct experiment *experiment, const struct planned_test *test,
                    struct error *err)
{
    const struct trial_tags tags = { .test = { true, test->index } };
    const char *title = strlen(test->title) < TITLE_MAX ? test->title : "a test";
    const struct search_result *result;
    int rc = 0;

    for (size_t trials = 1; trials <= TRIALS_OF_A_TEST_MAX; trials++)
        if ((rc = run_next_trial(experiment, &test->config,
                                 trials > 1 ? textf("%s, again", title) : title, &tags, err)) ||
            (rc = run_read_result(experiment, trials, &result, err)) || !result->last->repeat)
            break;
    return rc;
}

static int perform(struct experiment *experiment, void *context, struct error *err)
{
    const struct suite_job *job = context;
    int rc = job->baseline ? experiment_store(experiment, BASELINE_FILE, job->baseline, err) : 0;

    json_object_set(experiment->journal.meta.run, "tests", job->rows);
    json_object_set_new(experiment->journal.meta.run, "baseline", json_boolean(job->baseline));
    for (enum role role = ROLE_NP; job->options->device && role <= ROLE_RP; role++)
        journal_list(&experiment->journal, "narrowed_roles", role_name(role));
    for (const struct planned_test *test = job->tests; !rc && test; test = test->next)
        rc = run_test(experiment, test, err);
    return rc ? rc : journal_write(&experiment->journal, err);
}

/* The test's expectations come first, and replace the scenario's of the same key. */
static void merge_expectations(const struct test_conf *test, struct scenario *scenario)
{
    g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct expect_conf));

    g_array_append_vals(all, test->expect, (guint)test->expect_count);
    for (size_t i = 0; i < scenario->expect_count; i++) {
        bool replaced = false;

        for (size_t own = 0; own < test->expect_count; own++)
            replaced |= text_is(test->expect[own].key, scenario->expect[i].key);
        if (!replaced)
            g_array_append_val(all, scenario->expect[i]);
    }
    scenario->expect = arena_copy(all->data, all->len * sizeof(struct expect_conf));
    scenario->expect_count = all->len;
}

/* The NICs that an np or rp scenario names. */
static struct device_range nics_used(const struct scenario *scenario)
{
    bool sends = scenario->role == ROLE_RP;
    struct device_range used = { UINT32_MAX, 0 };

    for (const struct flow_conf *f = scenario->flows; f < scenario->flows + scenario->flow_count;
         f++) {
        uint32_t first = sends ? f->first_sender : f->first_receiver;

        used.first = MIN(used.first, first);
        used.end = MAX(used.end, first + (sends ? f->senders : f->receivers));
    }
    return used;
}

/* `nic` is the one that it tests, or CONFIG_ANY. */
static void add_row(struct suite_job *job, const struct test_conf *test,
                    const struct config *config, uint32_t nic, struct error *err)
{
    const struct scenario *scenario = &config->scenario;
    enum role role = (enum role)scenario->role;
    struct nic_name device = nics_name_of(&config->testbed, role, nic);
    const char *title = *device.text && nics_count(&config->testbed, role) > 1
                            ? textf("%s on %s", test->name, device.text)
                            : test->name;
    bool dry_run = job->options->dry_run, skipped = run_check(config, dry_run, err);
    json_t *expects = json_array();

    if (!skipped)
        APPEND(job->tests,
               (struct planned_test){ NULL, *config, title, (uint32_t)json_array_size(job->rows) });
    for (size_t i = 0; i < scenario->expect_count; i++)
        json_array_append_new(expects, json_string(scenario->expect[i].key));
    json_array_append_new(job->rows,
                          json_pack("{ss ss ss* ss ss so ss*}", "name", test->name, "title", title,
                                    "device", *device.text ? device.text : NULL, "role",
                                    role_name(role), "question", scenario->question, "expects",
                                    expects, "skipped", skipped ? textf("%s", err->text) : NULL));
    job->tests_a_nic |= role == ROLE_NP || role == ROLE_RP;
    if (dry_run)
        puts(skipped ? textf("%s would be skipped: %s\n", title, err->text) : "");
}

/* A test of the role's first NIC is a test of each. One that chooses its NICs keeps them. */
static int add_rows(struct suite_job *job, const struct test_conf *test,
                    const struct config *config, struct error *err)
{
    enum role role = (enum role)config->scenario.role;
    struct device_range used = nics_used(&config->scenario), wanted = { 0, UINT32_MAX };
    const struct nic_conf *only = NULL;

    if (job->options->device && nics_find(&config->testbed, job->options->device, &only, err))
        return -EINVAL;
    if (role != ROLE_NP && role != ROLE_RP) {
        if (!only || role != ROLE_E2E) /* which would test other NICs too */
            add_row(job, test, config, CONFIG_ANY, err);
        return 0;
    }
    if (only)
        wanted.end =
            nics_number(&config->testbed, only, role, &wanted.first) ? wanted.first + 1 : 0;
    if (used.end > 1) {
        if (wanted.first < used.end && wanted.end > used.first)
            add_row(job, test, config, used.end == used.first + 1 ? used.first : CONFIG_ANY, err);
        return 0;
    }
    wanted.end = MIN(wanted.end, MAX(nics_count(&config->testbed, role), 1));
    for (uint32_t nic = wanted.first; nic < wanted.end; nic++) {
        struct config moved = *config;

        if (scenario_scale(&moved.scenario, (struct scale){ .device = nic }, err))
            return -EINVAL;
        add_row(job, test, &moved, nic, err);
    }
    return 0;
}

static int add_test(struct suite_job *job, const struct test_conf *test, struct config *loaded,
                    struct error *err)
{
    struct text_list *sets = NULL;

    for (size_t i = 0; i < test->set_count; i++)
        text_list_add(&sets, test->sets[i]);
    if (run_load(job->options, test->scenario, sets, loaded, err)) {
        error_prefix(err, "%.400s:%u", job->suite.path, test->line);
        return -EINVAL;
    }
    struct config config = *loaded;

    merge_expectations(test, &config.scenario);
    g_autofree char *text = config_text(&config, CONFIG_SCENARIO);
    json_t *entry = json_pack("[ss]", test->name, text);

    EACH (set, sets)
        json_array_append_new(entry, json_string(set->text));
    json_array_append_new(job->scenarios, entry);
    return add_rows(job, test, &config, err);
}

static int plan_and_run(struct suite_job *job, struct error *err)
{
    const struct options *options = job->options;
    struct config config FREED_ON_RETURN = { 0 };

    if (!options->testbed && !options->attach)
        return error_set(err, EXIT_USAGE,
                         "suite needs --testbed, so that a simulation never passes for your "
                         "hardware; to rehearse, give --testbed model");
    if (run_load(options, NULL, NULL, &config, err) ||
        (options->baseline &&
         baseline_read(options->baseline, &config.testbed, &job->baseline, err)))
        return EXIT_USAGE;
    for (size_t i = 0; i < job->suite.test_count; i++)
        if (add_test(job, &job->suite.tests[i], &job->loaded[i], err))
            return EXIT_USAGE;
    if (options->device && !job->tests_a_nic)
        return error_set(err, EXIT_USAGE, "--device %s has none of the roles that suite %s tests",
                         options->device, job->suite.name);
    if (!job->tests) {
        error_prefix(err, "every test would be skipped");
        return EXIT_NO_VERDICT;
    }
    err->text[0] = '\0';

    json_t *input = json_pack("{sO sO*}", "suite", job->scenarios, "--baseline", job->baseline);
    struct run_job run = {
        "suite", job->suite.name, perform, job, true, .input = arena_json(input)
    };

    return options->dry_run ? EXIT_CLEAN : run_command(&run, options, &config, err);
}

static int run_suite(const struct options *options, struct error *err)
{
    struct suite_job job = { options, .rows = arena_json(json_array()),
                             .scenarios = arena_json(json_array()) };

    if (!options->operands[0])
        return error_set(err, EXIT_USAGE,
                         "suite needs a name; `anytest list` shows the shipped ones");
    if (suite_load(options->operands[0], &job.suite, err))
        return EXIT_USAGE;
    job.loaded = g_new0(struct config, job.suite.test_count);
    int status = plan_and_run(&job, err);

    for (size_t i = 0; i < job.suite.test_count; i++)
        config_free(&job.loaded[i]);
    g_free(job.loaded);
    suite_free(&job.suite);
    return status;
}

static const struct option_row rows[] = {
    ROW_DEVICE,
    { "baseline", 0, "DIR", OPTIONS(baseline),
      "an earlier run of the suite; a figure that has moved since is a regression" },
    { "testbed", 0, "T", OPTIONS(testbed),
      "where to run: a shipped name or a file (required; model is a simulation)" },
    ROWS_OF_A_RUN,
    ROW_RESUME,
    { 0 },
};

const struct command command_suite = {
    "suite",
    "NAME --testbed T",
    "run a list of tests, to gate a change",
    "Runs each test of a suite on every NIC of its role, and repeats one that misses, to tell a\n"
    "fault from noise. NAME is a suite from `anytest list`, or a file. It also writes junit.xml.\n"
    "It has no default testbed.\n",
    rows,
    .operands_max = 1,
    .loads_scenarios = true,
    .run = run_suite
};
