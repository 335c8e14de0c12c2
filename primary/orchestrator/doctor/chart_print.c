/* The doctor's result, for a terminal. */
#include <inttypes.h>

#include "common/util/member.h"
#include "primary/orchestrator/doctor/chart.h"

#define WIDTH 100
#define INDENT 20

/* A command in backquotes is one word, so that it can be pasted. */
static size_t word_length(const char *text)
{
    size_t length = 0;

    for (bool quoted = false; text[length] && text[length] != '\n'; length++) {
        quoted ^= text[length] == '`';
        if (text[length] == ' ' && !quoted)
            break;
    }
    return length;
}

static void print_wrapped(FILE *out, size_t column, const char *text)
{
    for (bool first = true; *text; first = false) {
        bool breaks = *text == '\n';

        text += strspn(text, " \n");
        size_t length = word_length(text);

        if (!first && (breaks || column + 1 + length > WIDTH)) {
            fprintf(out, "\n%*s", INDENT - 1, "");
            column = INDENT - 1;
        }
        fprintf(out, " %.*s", (int)length, text);
        column += 1 + length;
        text += length;
    }
    fputc('\n', out);
}

/* `told` holds the remedies that have been printed; a cluster's hosts mostly fail alike. */
static void print_row(FILE *out, const json_t *row, json_t *told)
{
    const char *subject = member_text(row, "subject"), *remedy = member_text(row, "remedy");
    const char *outcome = member_is(row, "outcome", "fail") ? "FAIL" : member_text(row, "outcome");
    int column = fprintf(out, "  %-5s %-11s", outcome, member_text(row, "check"));

    if (*subject)
        column += fprintf(out, " %s:", subject);
    print_wrapped(out, (size_t)column, member_text(row, "detail"));
    if (!*remedy)
        return;
    fprintf(out, "%*s", INDENT - 1, "Remedy:");
    print_wrapped(out, INDENT - 1,
                  strchr(remedy, '\n') && json_object_get(told, remedy) ? "As above." : remedy);
    json_object_set(told, remedy, json_true());
}

static void print_rows(FILE *out, const json_t *rows, json_t *told)
{
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        print_row(out, row, told);
    fputc('\n', out);
}

static void print_summary(FILE *out, const json_t *chart)
{
    uint64_t failures = member_count(chart, "failures");
    uint64_t warnings = member_count(chart, "warnings");

    fprintf(out, "Testbed %s%s: ", member_text(chart, "testbed"),
            member_flag(chart, "simulated") ? ", which is a simulation" : "");
    if (failures)
        fprintf(out, "%" PRIu64 " check%s failed", failures, failures == 1 ? "" : "s");
    else
        fputs(member_flag(chart, "ok") ? "no check failed" : "the checks did not finish", out);
    if (warnings)
        fprintf(out, "; %" PRIu64 " warning%s", warnings, warnings == 1 ? "" : "s");
    fputs(".\n", out);
}

void chart_print(const json_t *chart, FILE *out)
{
    json_t *told = json_object(), *host;
    size_t i;

    json_array_foreach (json_object_get(chart, "hosts"), i, host) {
        fprintf(out, "Host %s (%s)\n", member_text(host, "name"),
                member_is(host, "launcher", "local") ? "this machine"
                                                     : member_text(host, "launcher"));
        print_rows(out, json_object_get(host, "checks"), told);
    }
    fputs("Paths\n", out);
    print_rows(out, json_object_get(chart, "paths"), told);
    print_summary(out, chart);
    json_decref(told);
}
