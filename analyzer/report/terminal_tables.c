/* The terminal's tables of a suite, a sweep and a comparison. */
#include "analyzer/report/terminal.h"
#include "analyzer/verdict/comparison.h"
#include "analyzer/verdict/sweep.h"

#define FIGURES_SHOWN 4U

static const char *shown(const struct measurement *m)
{
    return m && *measurement_text(m) ? measurement_text(m) : "-";
}

static void print_tests(struct suite_test *tests, FILE *out)
{
    struct terminal_row *rows = NULL;

    EACH (test, tests)
        terminal_row(&rows, test_outcome_name(test->outcome), test->title, test->detail, NULL);
    fputs("\nTests (also in " REPORT_JUNIT_NAME ")\n", out);
    terminal_table(out, rows);
}

/* With no trial, the heads. */
static void add_point(struct terminal_row **rows, const struct sweep *sweep,
                      const struct trial_result *trial)
{
    struct text_list **cells =
        terminal_row(rows, trial ? textf("%u", sweep_point(trial)) : "point", NULL);
    size_t figures = 0;

    EACH (axis, sweep->axes)
        text_list_add(cells, trial ? sweep_setting(axis, trial)->text : axis->key);
    EACH (column, sweep->columns)
        if (figures++ < FIGURES_SHOWN)
            text_list_add(cells, trial ? shown(measurement_find(trial->measurements, column->key))
                                       : column->key);
    text_list_add(cells, trial ? sweep_remark(trial) : "");
}

static void print_sweep(const struct result *result, FILE *out)
{
    struct terminal_row *rows = NULL;

    add_point(&rows, result->sweep, NULL);
    EACH (trial, result->trials)
        add_point(&rows, result->sweep, trial);
    fputc('\n', out);
    terminal_table(out, rows);
    fprintf(out, "  " REPORT_CSV_NAME " has all %zu figures, with their intervals.\n",
            LENGTH(result->sweep->columns));
}

/* The figures that differ, and the device's parameters whether they do or not. */
static void print_comparison(const struct comparison *comparison, FILE *out)
{
    struct terminal_row *rows = NULL;

    fputc('\n', out);
    terminal_line(out, "A  %s  %s", comparison->a->path, comparison->a->result.run->started);
    terminal_line(out, "B  %s  %s", comparison->b->path, comparison->b->result.run->started);
    terminal_print_changes(comparison->changes, comparison->nics, out);
    EACH (row, comparison->figures) {
        if (row->difference != DIFFERENCE_REAL && !parameter_find(row->either->key))
            continue;
        if (!rows) {
            fputc('\n', out);
            terminal_row(&rows, "Figure", "A", "B", NULL);
        }
        terminal_row(&rows, row->either->key, shown(row->a), shown(row->b),
                     difference_name(row->difference), row->place, NULL);
    }
    terminal_table(out, rows);
}

bool terminal_print_tables(const struct result *result, FILE *out)
{
    if (result->tests)
        print_tests(result->tests, out);
    else if (result->sweep)
        print_sweep(result, out);
    else if (result->comparison)
        print_comparison(result->comparison, out);
    return result->tests || result->sweep || result->comparison;
}
