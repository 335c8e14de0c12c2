/* anytest suite: a list of tests, each repeated for as long as the analyzer asks. */
#include "common/config/suite.h"

#include <errno.h>
#include <stdlib.h>

#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/drive.h"
#include "primary/orchestrator/experiment/analysis.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/message.h"

#define BASELINE_FILE "baseline.json"
#define TRIALS_OF_A_TEST_MAX 8 /* the analyzer asks for fewer */

struct session {
    const struct options *options;
    struct suite suite;
    struct config config; /* for its testbed */
    json_t *tests;        /* for the trace: name, question, and why it is "skipped" */
    json_t *sets;         /* for each test, its KEY=VALUE texts */
    json_t *scenarios;    /* for each test, resolved */
    json_t *baseline;     /* or NULL */
};

static bool run_test(struct search *search, const struct session *session, size_t index)
{
    const struct test_conf *test = &session->suite.tests[index];
    size_t mark = search_mark(search), i;
    const json_t *set, *result;

    for (int trial = 0; trial < TRIALS_OF_A_TEST_MAX; trial++) {
        json_array_foreach (json_array_get(session->sets, index), i, set)
            search_set(search, "%s", json_string_value(set));
        search_tag(search, "test", json_integer((json_int_t)index));
        search_pool_since(search, mark);
        /* A name that was cut might end in half a character. */
        result = search_run(search, test->scenario, "%s%s",
                            strlen(test->name) < SEARCH_PURPOSE_MAX - 8 ? test->name : "a test",
                            trial ? ", again" : "");
        if (!result)
            return false;
        if (!member_flag(json_array_get(json_object_get(result, "tests"), index), "repeat"))
            break;
    }
    return true;
}

static void search_suite(struct search *search)
{
    const struct session *session = search->context;

    for (size_t i = 0; i < session->suite.test_count; i++)
        if (!json_object_get(json_array_get(session->tests, i), "skipped") &&
            !run_test(search, session, i))
            return;
}

static int perform(struct experiment *experiment, const void *context, struct error *err)
{
    const struct session *session = context;
    struct drive drive = { .options = session->options,
                           .testbed = &session->config.testbed,
                           .search = search_suite,
                           .context = session,
                           .steps_max = SUITE_TESTS_MAX * TRIALS_OF_A_TEST_MAX };
    int rc =
        session->baseline ? experiment_store(experiment, BASELINE_FILE, session->baseline, err) : 0;

    json_object_set(experiment->journal.meta.run, "tests", session->tests);
    json_object_set_new(experiment->journal.meta.run, "baseline", json_boolean(session->baseline));
    return rc ? rc : drive_run(experiment, &drive, err);
}

/* JSON's escapes for clean text are libconfig's too. */
static void write_expectation(FILE *out, const struct expect_conf *expect)
{
    json_t *members =
        json_pack("{ss ss ss ss ss}", "key", expect->key, "at_least", expect->at_least, "at_most",
                  expect->at_most, "equals", expect->equals, "tolerance", expect->tolerance);
    const char *name;
    json_t *value;

    fputc('{', out);
    json_object_foreach (members, name, value) {
        fprintf(out, "%s=", name);
        json_dumpf(value, out, JSON_ENCODE_ANY);
        fputc(';', out);
    }
    fputc('}', out);
    json_decref(members);
}

static bool test_expects(const struct test_conf *test, const char *key)
{
    for (size_t i = 0; i < test->expect_count; i++)
        if (strcmp(test->expect[i].key, key) == 0)
            return true;
    return false;
}

/* The test's expectations and the scenario's others, as one KEY=VALUE. */
static json_t *merged_expectations(const struct test_conf *test, const struct scenario *scenario)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return NULL;
    for (size_t i = 0; i < test->expect_count; i++) {
        fputs(i ? "," : "expect=(", out);
        write_expectation(out, &test->expect[i]);
    }
    for (size_t i = 0; i < scenario->expect_count; i++) {
        if (test_expects(test, scenario->expect[i].key))
            continue;
        fputc(',', out);
        write_expectation(out, &scenario->expect[i]);
    }
    fputc(')', out);
    json_t *set = fclose(out) ? NULL : json_string(text);

    free(text);
    return set;
}

static int load_test(const struct session *session, const struct test_conf *test, json_t *sets,
                     const char *const *measures, struct config *config, struct error *err)
{
    for (size_t i = 0; i < test->set_count; i++)
        json_array_append_new(sets, json_string(test->sets[i]));
    int rc = conduct_load(session->options, test->scenario, sets, measures, config, err);

    if (rc || !test->expect_count)
        return rc;
    rc = json_array_append_new(sets, merged_expectations(test, &config->scenario));
    config_free(config);
    return rc ? error_set(err, -ENOMEM, "out of memory")
              : conduct_load(session->options, test->scenario, sets, measures, config, err);
}

/* Returns 1 if the testbed can run it, and 0 with the reason in `err` if not. */
static int add_test(struct session *session, const struct test_conf *test,
                    const char *const *measures, struct error *err)
{
    json_t *sets = json_array();
    struct config config;

    json_array_append_new(session->sets, sets);
    if (load_test(session, test, sets, measures, &config, err)) {
        error_prefix(err, "%.400s:%u", session->suite.path, test->line);
        return -EINVAL;
    }
    bool dry_run = session->options->dry_run, runs = !conduct_check(&config, dry_run, err);
    char *text = config_text(&config, CONFIG_SCENARIO);

    if (dry_run && !runs)
        printf("%s would be skipped: %s\n", test->name, err->text);
    if (dry_run)
        putchar('\n');
    json_array_append_new(session->tests, json_pack("{ss ss so*}", "name", test->name, "question",
                                                    config.scenario.question, "skipped",
                                                    runs ? NULL : message_of_error(*err)));
    json_array_append_new(session->scenarios, json_pack("[ssO]", test->name, text, sets));
    free(text);
    config_free(&config);
    return runs;
}

static int check_baseline(const struct session *session, const json_t *result, struct error *err)
{
    const char *folder = session->options->baseline;
    struct config_request request = {
        .testbed.text = member_text(json_object_get(result, "setup"), "testbed"),
    };
    struct config config;

    if (!json_is_array(json_object_get(result, "tests")) || config_load(&request, &config, err))
        return error_set(
            err, -EINVAL,
            "--baseline %s is not the result of a suite; give the folder of an earlier "
            "`anytest suite`, or use `anytest compare`",
            folder);
    bool alike = config.testbed.kind == session->config.testbed.kind;

    config_free(&config);
    return alike ? 0
                 : error_set(err, -EINVAL,
                             "--baseline %s ran on testbed %s, which is of another kind than %s; "
                             "make a baseline on this one",
                             folder, member_text(result, "testbed"), session->config.testbed.name);
}

static int load_baseline(struct session *session, struct error *err)
{
    char path[PATH_MAX];
    json_error_t problem;
    int rc = path_format(path, err, "%s/result.json", session->options->baseline);

    if (rc)
        return rc;
    json_t *result = json_load_file(path, 0, &problem);

    if (!result)
        return error_set(err, -EINVAL,
                         "--baseline %s has no result.json that can be read (%s); give the folder "
                         "of an earlier `anytest suite`",
                         session->options->baseline, problem.text);
    if (!(rc = check_baseline(session, result, err)))
        session->baseline = json_pack("{sO* sO}", "about", json_object_get(result, "about"),
                                      "tests", json_object_get(result, "tests"));
    json_decref(result);
    return rc;
}

/* Returns how many tests can run. */
static int prepare(struct session *session, const char *const *measures, struct error *err)
{
    const struct options *options = session->options;
    int rc, runnable = 0;

    if (!options->operand)
        return error_set(err, -EINVAL, "suite needs a name; `anytest list` shows the shipped ones");
    if ((rc = suite_load(options->operand, &session->suite, err)))
        return rc;
    if (!options->testbed && !options->attach)
        return error_set(err, -EINVAL,
                         "suite needs --testbed, so that a simulation never passes for your "
                         "hardware; to rehearse, give --testbed model");
    if ((rc = conduct_load(options, NULL, NULL, NULL, &session->config, err)) ||
        (options->baseline && (rc = load_baseline(session, err))))
        return rc;
    config_free(&session->config);
    if ((rc = conduct_load(options, session->suite.tests->scenario, NULL, NULL, &session->config,
                           err)))
        return rc;
    for (size_t i = 0; i < session->suite.test_count; i++) {
        if ((rc = add_test(session, &session->suite.tests[i], measures, err)) < 0)
            return rc;
        runnable += rc;
    }
    if (runnable)
        err->text[0] = '\0';
    else
        error_prefix(err, "every test would be skipped");
    return runnable;
}

static int conduct_suite(const struct session *session, struct error *err)
{
    json_t *input =
        json_pack("{sO sO*}", "suite", session->scenarios, "--baseline", session->baseline);
    int status = conduct_on(&(struct programme){ "suite", session->suite.name, perform, session },
                            session->options, &session->config, input, err);

    json_decref(input);
    return status;
}

static int suite_checked(const struct options *options, struct error *err)
{
    const char **measures;

    if (analysis_measures(&measures, err))
        return EXIT_NO_VERDICT;
    struct session session = {
        .options = options, .tests = json_array(), .sets = json_array(), .scenarios = json_array()
    };
    int runnable = prepare(&session, measures, err);
    int status = runnable < 0 ? EXIT_USAGE : runnable ? EXIT_CLEAN : EXIT_NO_VERDICT;

    free(measures);
    if (status == EXIT_CLEAN && !options->dry_run)
        status = conduct_suite(&session, err);
    suite_free(&session.suite);
    config_free(&session.config);
    json_decref(session.tests);
    json_decref(session.sets);
    json_decref(session.scenarios);
    json_decref(session.baseline);
    return status;
}

int command_suite(int argc, char **argv, struct error *err)
{
    struct options options;
    int status =
        options_parse(argc, argv, &options, err) ? EXIT_USAGE : suite_checked(&options, err);

    options_free(&options);
    return status;
}
