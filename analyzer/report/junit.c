/* A suite's tests as JUnit XML. */
#include "analyzer/report/report.h"
#include "analyzer/verdict/run_facts.h"

/* XML has no way to write a control character, U+FFFE or U+FFFF, and GLib would write them. */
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

static void put_case(FILE *out, const char *suite, const char *name, enum test_outcome outcome,
                     const char *message)
{
    static const char *const elements[] = { "skipped", "error", "failure" };

    fputs("    <testcase", out);
    put_attribute(out, "classname", suite);
    put_attribute(out, "name", name);
    if (outcome == TEST_PASSED) {
        fputs("/>\n", out);
        return;
    }
    fprintf(out, ">\n      <%s", elements[outcome]);
    put_attribute(out, "message", message);
    fputs("/>\n    </testcase>\n", out);
}

static void put_property(FILE *out, const char *name, const char *value)
{
    fprintf(out, "      <property name=\"%s\"", name);
    put_attribute(out, "value", value);
    fputs("/>\n", out);
}

int report_junit(const struct result *result, FILE *out)
{
    size_t counts[TEST_PASSED + 1] = { 0 };

    EACH (test, result->tests)
        counts[test->outcome]++;

    /* A reader of this file alone must not take a run with no verdict for a pass. */
    bool adds_error =
        result->status == EXIT_NO_VERDICT && !counts[TEST_OPEN] && !counts[TEST_SKIPPED];

    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite", out);
    put_attribute(out, "name", result->run->name);
    fprintf(out, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\">\n",
            LENGTH(result->tests) + adds_error, counts[TEST_FAILED], counts[TEST_OPEN] + adds_error,
            counts[TEST_SKIPPED]);
    fputs("    <properties>\n", out);
    put_property(out, "testbed", result->testbed);
    put_property(out, "verdict", result->verdict);
    EACH (test, result->tests)
        if (test->device &&
            FIND(first, result->tests, text_is(first->device, test->device)) == test)
            put_property(out, "device", test->device);
    fputs("    </properties>\n", out);
    EACH (test, result->tests)
        put_case(out, result->run->name, test->title, test->outcome, test->detail);
    if (adds_error)
        put_case(out, result->run->name, "the run as a whole", TEST_OPEN, result->verdict);
    fputs("  </testsuite>\n</testsuites>\n", out);
    return 0;
}
