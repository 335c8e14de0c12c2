#include "common/config/suite.h"

#include <stdlib.h>
#include <string.h>

#include "common/config/assign.h"
#include "common/config/encoding.h"
#include "common/config/expect.h"
#include "common/config/source.h"
#include "common/config/unknown.h"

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

static const struct key_table test_table = { "test", (const struct key_section[]){
    { "", 0, test_keys, .help = "A test is a scenario and what it must show." },
    { 0 } } };

static const struct key suite_keys[] = {
    { "description", KEY_TEXT, FIELD(struct suite, description), "", .help = "What it covers." },
    { "tests", KEY_ENTRIES, LIST(struct suite, tests, test_count, SUITE_TESTS_MAX),
      .table = &test_table, .help = "They run in this order." },
    { 0 },
};

const struct key_table suite_table = { "suite", (const struct key_section[]){
    { "", 0, suite_keys, .help = "A suite lists the tests that `anytest suite` runs." },
    { 0 } } };
/* clang-format on */

/* A suite that others wrote must not reach other hosts, or lift a testbed's limits. */
static int check_set(const struct draft_item *item, struct error *err)
{
    static const char *const allowed[] = { "declared", "tolerance", "model" };
    const char *set = item->text + strspn(item->text, " \t");
    char head[KEY_PATH_MAX];

    snprintf(head, sizeof(head), "%.*s", (int)strcspn(set, ".[]= \t"), set);
    for (size_t i = 0; i < ARRAY_SIZE(allowed); i++)
        if (strcmp(head, allowed[i]) == 0)
            return 0;
    if (unknown_is_known(&scenario_table, head))
        return 0;
    if (!unknown_is_known(&testbed_table, head))
        return unknown_key(NULL, head, item->origin, err);
    return origin_error(item->origin, err,
                        "a suite cannot set %s; put it in the testbed, or give it with --set",
                        head);
}

static bool name_is_taken(const struct suite *suite, const struct test_conf *test)
{
    for (const struct test_conf *other = suite->tests; other < test; other++)
        if (strcmp(other->name, test->name) == 0)
            return true;
    return false;
}

static int name_test(const struct suite *suite, struct test_conf *test, const struct draft *entry,
                     const char *scenario, struct error *err)
{
    if (*test->name && name_is_taken(suite, test))
        return draft_error(entry, "name", err, "two tests are named %s; rename one", test->name);
    if (*test->name)
        return 0;
    snprintf(test->name, sizeof(test->name), "%s", scenario);
    for (unsigned repeat = 2; name_is_taken(suite, test); repeat++)
        snprintf(test->name, sizeof(test->name), "%.400s (%u)", scenario, repeat);
    encoding_clean(test->name);
    return 0;
}

static int check_test(const struct suite *suite, struct test_conf *test, const struct draft *entry,
                      struct error *err)
{
    struct source source;
    int rc;

    test->line = entry->origin.line;
    if (source_find(CONFIG_SCENARIO, test->scenario, suite->path, &source, err))
        return draft_error(entry, "scenario", err, "%s", err->text);
    memcpy(test->scenario, source.path, sizeof(test->scenario));
    rc = name_test(suite, test, entry, source.name, err);
    for (size_t i = 0; !rc && i < test->set_count; i++)
        rc = check_set(&draft_find(entry, "set")->items[i], err);
    return rc ? rc : expect_check(entry, test->expect, test->expect_count, err);
}

static int read_suite(struct suite *suite, struct draft *draft, struct error *err)
{
    struct document *document;
    struct origin origin;
    const char *base;
    char *text;
    int rc = source_read(suite->path, suite->path, &text, err);

    if (rc)
        return rc;
    rc = document_parse(suite->path, text, &document, err);
    free(text);
    if (!rc && !(rc = document_base(document, &base, &origin, err)) && base)
        rc = origin_error(origin, err, "a suite takes no base; list its tests here");
    if (!rc)
        rc = assign_document(draft, document, err);
    document_free(document);
    if (!rc)
        rc = draft_bind(draft, (struct stretch){ 0 }, suite, err);
    for (size_t i = 0; !rc && i < suite->test_count; i++)
        rc = check_test(suite, &suite->tests[i], draft_entry(draft, "tests", i), err);
    return rc;
}

int suite_load(const char *file, struct suite *suite, struct error *err)
{
    struct draft *draft = draft_new(&suite_table, (struct origin){ suite->path, 1 });
    struct source source;
    int rc = draft ? source_find(CONFIG_SUITE, file, NULL, &source, err)
                   : error_set(err, -ENOMEM, "out of memory");

    memset(suite, 0, sizeof(*suite));
    if (!rc) {
        memcpy(suite->name, source.name, sizeof(suite->name));
        memcpy(suite->path, source.path, sizeof(suite->path));
        rc = read_suite(suite, draft, err);
    }
    draft_free(draft);
    if (rc) {
        suite_free(suite);
        encoding_clean(err->text);
    }
    return rc;
}

void suite_free(struct suite *suite)
{
    draft_unbind(&suite_table, suite);
    memset(suite, 0, sizeof(*suite));
}
