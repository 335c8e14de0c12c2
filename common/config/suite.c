#include "common/config/suite.h"

#include "common/config/assign.h"
#include "common/config/encoding.h"
#include "common/config/expect.h"
#include "common/config/files.h"

/* A suite that others wrote must not reach other hosts, or lift a testbed's limits. */
static void check_set(const struct setting_item *item)
{
    static const char *const allowed[] = { "declared", "tolerance", "model", NULL };
    const char *set = item->text + strspn(item->text, " \t");
    g_autofree char *head = g_strndup(set, strcspn(set, ".[]= \t"));

    if (g_strv_contains(allowed, head) || key_table_has(&scenario_table, head))
        return;
    if (!key_table_has(&testbed_table, head))
        refuse_unknown_key(NULL, head, item->origin);
    refuse_at(item->origin, "a suite cannot set %s; put it in the testbed, or give it with --set",
              head);
}

static bool name_is_taken(const struct suite *suite, const struct test_conf *test)
{
    for (const struct test_conf *other = suite->tests; other < test; other++)
        if (strcmp(other->name, test->name) == 0)
            return true;
    return false;
}

static void check_test(const struct suite *suite, struct test_conf *test,
                       const struct settings *entry)
{
    struct config_file file;
    struct error why;

    test->line = entry->origin.line;
    if (config_file_find(CONFIG_SCENARIO, test->scenario, suite->path, &file, &why)) {
        refuse_key(entry, "scenario", "%s", why.text);
        return;
    }
    memcpy(test->scenario, file.path, sizeof(test->scenario));
    if (!*test->name)
        memcpy(test->name, file.name, sizeof(test->name));
    else if (name_is_taken(suite, test))
        refuse_key(entry, "name", "two tests are named %s; rename one", test->name);
    for (unsigned repeat = 2; name_is_taken(suite, test); repeat++)
        snprintf(test->name, sizeof(test->name), "%.400s (%u)", file.name, repeat);
    encoding_clean(test->name);
    for (size_t i = 0; i < test->set_count; i++)
        check_set(&settings_find(entry, "set")->items[i]);
    expect_check(entry, test->expect, test->expect_count);
}

static void refuse_base(void *context, const char *base, struct origin origin)
{
    (void)context, (void)base;
    refuse_at(origin, "a suite takes no base; list its tests here");
}

int suite_load(const char *name, struct suite *suite, struct error *err)
{
    struct config_file file;
    struct loader loader = { 0 };
    struct settings *settings =
        settings_new(&suite_table, (struct origin){ &loader, file.path, 1 });
    g_autofree char *text = NULL;

    memset(suite, 0, sizeof(*suite));
    if (!(loader.status = config_file_find(CONFIG_SUITE, name, NULL, &file, &loader.error)) &&
        !(loader.status = config_file_read(file.path, &text, &loader.error))) {
        memcpy(suite->name, file.name, sizeof(suite->name));
        memcpy(suite->path, file.path, sizeof(suite->path));
        assign_text(settings, file.path, text, refuse_base, NULL);
    }
    if (!loader.status)
        settings_bind(settings, (struct time_stretch){ 0 }, suite);
    for (size_t i = 0; !loader.status && i < suite->test_count; i++)
        check_test(suite, &suite->tests[i], entry_at(settings, "tests", i));
    if (loader.status)
        suite_free(suite);
    return loader_finish(&loader, err);
}

void suite_free(struct suite *suite)
{
    settings_unbind(&suite_table, suite);
    memset(suite, 0, sizeof(*suite));
}
