/* A suite's tests as JUnit XML. */
#include "analyzer/report/report.h"

/* The text is UTF-8. XML has no way to write a control character, U+FFFE or U+FFFF. */
static void put_attribute(FILE *out, const char *name, const char *text)
{
    fprintf(out, " %s=\"", name);
    for (; *text; text++) {
        if (strchr("<>&\"'\t\n\r", *text)) {
            fprintf(out, "&#%d;", *text);
        } else if (!strncmp(text, "\xef\xbf\xbe", 3) || !strncmp(text, "\xef\xbf\xbf", 3)) {
            fputc('?', out);
            text += 2;
        } else {
            fputc((unsigned char)*text < ' ' ? '?' : *text, out);
        }
    }
    fputc('"', out);
}

/* `element` is NULL for a pass. */
static void put_case(FILE *out, const char *suite, const char *name, const char *element,
                     const char *message)
{
    fputs("    <testcase", out);
    put_attribute(out, "classname", suite);
    put_attribute(out, "name", name);
    if (!element) {
        fputs("/>\n", out);
        return;
    }
    fprintf(out, ">\n      <%s", element);
    put_attribute(out, "message", message);
    fputs("/>\n    </testcase>\n", out);
}

static void put_property(FILE *out, const char *name, const char *value)
{
    fprintf(out, "      <property name=\"%s\"", name);
    put_attribute(out, "value", value);
    fputs("/>\n", out);
}

static const char *element_of(const json_t *test)
{
    const char *outcome = member_text(test, "outcome");

    if (!strcmp(outcome, "passed"))
        return NULL;
    return !strcmp(outcome, "failed") ? "failure" : !strcmp(outcome, "open") ? "error" : "skipped";
}

static size_t count_of(const json_t *tests, const char *element)
{
    const json_t *test;
    size_t i, count = 0;

    json_array_foreach (tests, i, test)
        count += element_of(test) && !strcmp(element_of(test), element);
    return count;
}

int report_junit(const struct result *result, FILE *out)
{
    static const char *const properties[] = { "testbed", "verdict" };
    const json_t *root = result->root, *tests = json_object_get(root, "tests"), *test;
    const char *suite = member_text(json_object_get(root, "about"), "name");
    /* A reader of this file alone must not take a run with no verdict for a pass. */
    bool adds_error = member_count(root, "status") == EXIT_NO_VERDICT &&
                      !count_of(tests, "error") && !count_of(tests, "skipped");
    size_t i;

    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite", out);
    put_attribute(out, "name", suite);
    fprintf(out, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\">\n",
            json_array_size(tests) + adds_error, count_of(tests, "failure"),
            count_of(tests, "error") + adds_error, count_of(tests, "skipped"));
    fputs("    <properties>\n", out);
    for (i = 0; i < ARRAY_SIZE(properties); i++)
        put_property(out, properties[i], member_text(root, properties[i]));
    json_array_foreach (tests, i, test)
        if (*member_text(test, "device") &&
            member_find(tests, "device", member_text(test, "device")) == test)
            put_property(out, "device", member_text(test, "device"));
    fputs("    </properties>\n", out);
    json_array_foreach (tests, i, test)
        put_case(out, suite, member_text(test, "title"), element_of(test),
                 member_text(test, "detail"));
    if (adds_error)
        put_case(out, suite, "the run as a whole", "error", member_text(root, "verdict"));
    fputs("  </testsuite>\n</testsuites>\n", out);
    return 0;
}
