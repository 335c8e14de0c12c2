#include "primary/orchestrator/cli/suite_tests.h"

#include <errno.h>
#include <stdlib.h>

#include "common/config/nics.h"
#include "common/util/member.h"
#include "primary/orchestrator/search/scale.h"
#include "primary/orchestrator/system/message.h"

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

static int load_test(const struct options *options, const struct test_conf *test, json_t *sets,
                     const char *const *measures, struct config *config, struct error *err)
{
    for (size_t i = 0; i < test->set_count; i++)
        json_array_append_new(sets, json_string(test->sets[i]));
    int rc = conduct_load(options, test->scenario, sets, measures, config, err);

    if (rc || !test->expect_count)
        return rc;
    rc = json_array_append_new(sets, merged_expectations(test, &config->scenario));
    config_free(config);
    return rc ? error_set(err, -ENOMEM, "out of memory")
              : conduct_load(options, test->scenario, sets, measures, config, err);
}

/* How far a test is moved from the NICs that it names: by `first` to before `end`. */
struct shifts {
    uint32_t first, end;
    uint32_t own; /* the one NIC that it names, or CONFIG_ANY */
};

/* A test of the role's first NIC is a test of each. One that chooses its NICs keeps them. */
static int find_shifts(const struct options *options, const struct config *config,
                       struct shifts *shifts, struct error *err)
{
    enum role role = (enum role)config->scenario.role;
    const struct nic_conf *only = NULL;
    uint32_t first, end, number;
    int rc = options->device ? nics_find(&config->testbed, options->device, &only, err) : 0;

    *shifts = (struct shifts){ 0, 1, CONFIG_ANY };
    if (rc || (role != ROLE_NP && role != ROLE_RP))
        return rc;
    scale_nics_used(&config->scenario, &first, &end);
    if (end == first + 1)
        shifts->own = first;
    if (!only)
        shifts->end = end == 1 ? (uint32_t)max_u64(nics_count(&config->testbed, role), 1) : 1;
    else if (!nics_number(&config->testbed, only, role, &number) ||
             (end > 1 && (number < first || number >= end)))
        shifts->end = 0;
    else if (end == 1)
        *shifts = (struct shifts){ number, number + 1, 0 };
    return 0;
}

static json_t *test_row(const struct test_conf *test, const struct config *config, uint32_t nic)
{
    const struct scenario *scenario = &config->scenario;
    enum role role = (enum role)scenario->role;
    struct nic_name device = nics_name_of(&config->testbed, role, nic);
    bool several = *device.text && nics_count(&config->testbed, role) > 1;
    json_t *expects = json_array();

    for (size_t i = 0; i < scenario->expect_count; i++)
        json_array_append_new(expects, json_string(scenario->expect[i].key));
    return json_pack(
        "{ss so ss* ss ss so}", "name", test->name, "title",
        json_sprintf("%s%s%s", test->name, several ? " on " : "", several ? device.text : ""),
        "device", *device.text ? device.text : NULL, "role", role_name(role), "question",
        scenario->question, "expects", expects);
}

/* Moves the scenario of `config` on to each NIC in turn. */
static int add_rows(const struct options *options, const struct test_conf *test, json_t *sets,
                    struct config *config, struct suite_tests *tests, struct error *err)
{
    struct shifts shifts;
    int rc = find_shifts(options, config, &shifts, err);

    for (uint32_t shift = shifts.first, moved = 0; !rc && shift < shifts.end; moved = shift++) {
        json_t *row =
            test_row(test, config, shifts.own == CONFIG_ANY ? CONFIG_ANY : shifts.own + shift);

        json_array_append_new(tests->rows, row);
        json_array_append_new(tests->steps, json_pack("{ss sO si}", "scenario", test->scenario,
                                                      "sets", sets, "shift", shift));
        if ((rc = scale_apply(&config->scenario, (struct scale){ .device = shift - moved }, err)))
            break;
        if (conduct_check(config, options->dry_run, err))
            json_object_set_new(row, "skipped", message_of_error(*err));
        else
            tests->runnable++;
        if (options->dry_run && json_object_get(row, "skipped"))
            printf("%s would be skipped: %s\n", member_text(row, "title"), err->text);
        if (options->dry_run)
            putchar('\n');
    }
    return rc;
}

static int add_test(const struct options *options, const struct suite *suite,
                    const struct test_conf *test, const char *const *measures,
                    struct suite_tests *tests, struct error *err)
{
    json_t *sets = json_array();
    struct config config;
    int rc = load_test(options, test, sets, measures, &config, err);

    if (rc) {
        error_prefix(err, "%.400s:%u", suite->path, test->line);
    } else {
        char *text = config_text(&config, CONFIG_SCENARIO);

        json_array_append_new(tests->scenarios, json_pack("[ssO]", test->name, text, sets));
        free(text);
        rc = add_rows(options, test, sets, &config, tests, err);
        config_free(&config);
    }
    json_decref(sets);
    return rc;
}

static bool tests_a_nic(const json_t *rows)
{
    return member_find(rows, "role", "np") || member_find(rows, "role", "rp");
}

int suite_tests_list(const struct options *options, const struct suite *suite,
                     const char *const *measures, struct suite_tests *tests, struct error *err)
{
    int rc = 0;

    *tests = (struct suite_tests){ json_array(), json_array(), json_array(), 0 };
    for (size_t i = 0; !rc && i < suite->test_count; i++)
        rc = add_test(options, suite, &suite->tests[i], measures, tests, err);
    if (!rc && options->device && !tests_a_nic(tests->rows))
        return error_set(err, -EINVAL, "--device %s has none of the roles that suite %s tests",
                         options->device, suite->name);
    return rc;
}

void suite_tests_free(struct suite_tests *tests)
{
    json_decref(tests->rows);
    json_decref(tests->steps);
    json_decref(tests->scenarios);
}
