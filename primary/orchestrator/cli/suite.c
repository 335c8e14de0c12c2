/* anytest suite: a list of tests, each repeated for as long as the analyzer asks. */
#include <errno.h>
#include <stdlib.h>

#include "common/util/member.h"
#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/drive.h"
#include "primary/orchestrator/cli/suite_tests.h"
#include "primary/orchestrator/run/analysis.h"
#include "primary/orchestrator/system/files.h"

#define BASELINE_FILE "baseline.json"
#define TRIALS_OF_A_TEST_MAX 8 /* the analyzer asks for fewer */

struct session {
    const struct options *options;
    struct suite suite;
    struct config config; /* for its testbed */
    struct suite_tests tests;
    json_t *baseline; /* or NULL */
};

static bool run_test(struct search *search, const struct suite_tests *tests, size_t index)
{
    const json_t *step = json_array_get(tests->steps, index), *set, *result;
    const char *title = member_text(json_array_get(tests->rows, index), "title");
    size_t mark = search_mark(search), i;

    search->scale.device = (uint32_t)member_count(step, "shift");
    for (int trial = 0; trial < TRIALS_OF_A_TEST_MAX; trial++) {
        json_array_foreach (json_object_get(step, "sets"), i, set)
            search_set(search, "%s", json_string_value(set));
        search_tag(search, "test", json_integer((json_int_t)index));
        search_pool_since(search, mark);
        /* A name that was cut might end in half a character. */
        result = search_run(search, member_text(step, "scenario"), "%s%s",
                            strlen(title) < SEARCH_PURPOSE_MAX - 8 ? title : "a test",
                            trial ? ", again" : "");
        if (!result)
            return false;
        if (!member_flag(search_last_trial(result), "repeat"))
            break;
    }
    return true;
}

static void search_suite(struct search *search)
{
    const struct suite_tests *tests = search->context;

    for (size_t i = 0; i < json_array_size(tests->rows); i++)
        if (!json_object_get(json_array_get(tests->rows, i), "skipped") &&
            !run_test(search, tests, i))
            return;
}

static int perform(struct experiment *experiment, const void *context, struct error *err)
{
    const struct session *session = context;
    struct drive drive = { .options = session->options,
                           .testbed = &session->config.testbed,
                           .search = search_suite,
                           .context = &session->tests,
                           .steps_max =
                               json_array_size(session->tests.rows) * TRIALS_OF_A_TEST_MAX };
    int rc =
        session->baseline ? experiment_store(experiment, BASELINE_FILE, session->baseline, err) : 0;

    json_object_set(experiment->journal.meta.run, "tests", session->tests.rows);
    json_object_set_new(experiment->journal.meta.run, "baseline", json_boolean(session->baseline));
    return rc ? rc : drive_run(experiment, &drive, err);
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
    int rc;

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
    if ((rc = suite_tests_list(options, &session->suite, measures, &session->tests, err)))
        return rc;
    if (session->tests.runnable)
        err->text[0] = '\0';
    else
        error_prefix(err, "every test would be skipped");
    return session->tests.runnable;
}

static int conduct_suite(const struct session *session, struct error *err)
{
    json_t *input =
        json_pack("{sO sO*}", "suite", session->tests.scenarios, "--baseline", session->baseline);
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
    struct session session = { .options = options };
    int runnable = prepare(&session, measures, err);
    int status = runnable < 0 ? EXIT_USAGE : runnable ? EXIT_CLEAN : EXIT_NO_VERDICT;

    free(measures);
    if (status == EXIT_CLEAN && !options->dry_run)
        status = conduct_suite(&session, err);
    suite_free(&session.suite);
    config_free(&session.config);
    suite_tests_free(&session.tests);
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
