/* The terminal's tables of a suite, a sweep and a comparison. */
#include "analyzer/measures/host/layer.h"
#include "analyzer/report/terminal.h"
#include "analyzer/result/entry.h"

#define COLUMNS_MAX 16U
#define FIGURES_SHOWN 4U
#define WIDTH_MAX 48U
#define CHANGES_SHOWN 30U

static void add(json_t *row, const char *text)
{
    json_array_append_new(row, text_json("%s", text));
}

static json_t *new_row(json_t *rows)
{
    json_t *row = json_array();

    return json_array_append_new(rows, row) ? NULL : row;
}

/* Takes the rows, which are arrays of text. */
static void print_table(FILE *out, json_t *rows)
{
    size_t widths[COLUMNS_MAX] = { 0 }, r, c;
    const json_t *row, *cell;

    json_array_foreach (rows, r, row)
        for (c = 0; c < min_u64(json_array_size(row), COLUMNS_MAX); c++)
            widths[c] = max_u64(widths[c], json_string_length(json_array_get(row, c)));
    json_array_foreach (rows, r, row) {
        json_t *text = json_string("");

        json_array_foreach (row, c, cell) {
            json_t *before = text;

            text = text_json("%s  %-*s", json_string_value(before),
                             c < COLUMNS_MAX ? (int)min_u64(widths[c], WIDTH_MAX) : 0,
                             json_string_value(cell));
            json_decref(before);
        }
        terminal_line(out, "%s", json_string_value(text));
        json_decref(text);
    }
    json_decref(rows);
}

static struct phrase shown(const json_t *entry)
{
    struct phrase phrase = entry_phrase(entry);

    return *phrase.text ? phrase : (struct phrase){ "-" };
}

static void print_tests(const json_t *tests, FILE *out)
{
    json_t *rows = json_array(), *test;
    size_t i;

    json_array_foreach (tests, i, test)
        json_array_append_new(rows,
                              json_pack("[sss]", member_text(test, "outcome"),
                                        member_text(test, "title"), member_text(test, "detail")));
    fputs("\nTests (also in " REPORT_JUNIT_NAME ")\n", out);
    print_table(out, rows);
}

static void print_sweep(const json_t *sweep, FILE *out)
{
    const json_t *figures = json_object_get(sweep, "figures"), *point, *item;
    size_t count = min_u64(json_array_size(figures), FIGURES_SHOWN), i, j;
    json_t *rows = json_array(), *row = new_row(rows);

    add(row, "point");
    json_array_foreach (json_object_get(sweep, "axes"), j, item)
        add(row, member_text(item, "key"));
    for (j = 0; j < count; j++)
        add(row, member_text(json_array_get(figures, j), "key"));
    json_array_foreach (json_object_get(sweep, "points"), i, point) {
        row = new_row(rows);
        add(row, quantity(member_number(point, "point"), "").text);
        json_array_foreach (json_object_get(point, "settings"), j, item)
            add(row, member_text(item, "text"));
        for (j = 0; j < count; j++) {
            const char *key = member_text(json_array_get(figures, j), "key");

            add(row, shown(entry_of(point, "figures", key)).text);
        }
        add(row, member_text(point, "remark"));
    }
    fputc('\n', out);
    print_table(out, rows);
    fprintf(out, "  " REPORT_CSV_NAME " has all %zu figures, with their intervals.\n",
            json_array_size(figures));
}

static struct phrase setting_phrase(const json_t *change, const char *side)
{
    return json_is_null(json_object_get(change, side)) ? (struct phrase){ "-" }
                                                       : entry_member_phrase(change, side);
}

static void print_changes(const json_t *changes, FILE *out)
{
    json_t *rows = json_array();

    fputs(json_array_size(changes) ? "\nChanged versions and settings\n"
                                   : "\nNo recorded version or setting changed.\n",
          out);
    for (size_t i = 0; i < min_u64(json_array_size(changes), CHANGES_SHOWN); i++) {
        const json_t *change = json_array_get(changes, i);

        json_array_append_new(rows,
                              json_pack("[soso]", member_text(change, "name"),
                                        text_json("%s", setting_phrase(change, "a").text), "->",
                                        text_json("%s", setting_phrase(change, "b").text)));
    }
    print_table(out, rows);
    if (json_array_size(changes) > CHANGES_SHOWN)
        fprintf(out, "  and %zu more, which --json lists\n",
                json_array_size(changes) - CHANGES_SHOWN);
}

static void print_counters(const json_t *nics, FILE *out)
{
    json_t *rows = json_array(), *row;
    size_t i, count = 0;

    json_array_foreach (nics, i, row)
        if (!strcmp(member_text(row, "group"), "counters") && count++ < CHANGES_SHOWN)
            json_array_append_new(rows, json_pack("[soo]", member_text(row, "name"),
                                                  text_json("%s", setting_phrase(row, "a").text),
                                                  text_json("%s", setting_phrase(row, "b").text)));
    if (count) {
        json_array_insert_new(rows, 0, json_pack("[sss]", "Counter", "A", "B"));
        fputc('\n', out);
    }
    print_table(out, rows);
    if (count > CHANGES_SHOWN)
        fprintf(out, "  and %zu more, which --json lists\n", count - CHANGES_SHOWN);
}

/* The figures that differ, and the device's parameters whether they do or not. */
static void print_comparison(const json_t *comparison, FILE *out)
{
    json_t *rows = json_pack("[[sss]]", "Figure", "A", "B"), *figure;
    size_t i;

    fputc('\n', out);
    for (const char *side = "ab"; *side; side++) {
        const json_t *run = json_object_get(comparison, (char[]){ *side, '\0' });

        terminal_line(out, "%c  %s  %s", *side == 'a' ? 'A' : 'B', member_text(run, "path"),
                      member_text(run, "started"));
    }
    print_changes(json_object_get(comparison, "changes"), out);
    print_counters(json_object_get(comparison, "nics"), out);
    json_array_foreach (json_object_get(comparison, "figures"), i, figure) {
        if (strcmp(member_text(figure, "outcome"), "differs") != 0 &&
            !device_key_help(member_text(figure, "key")))
            continue;
        json_t *row = new_row(rows);

        add(row, member_text(figure, "key"));
        add(row, shown(json_object_get(figure, "a")).text);
        add(row, shown(json_object_get(figure, "b")).text);
        add(row, member_text(figure, "outcome"));
        add(row, member_text(figure, "place"));
    }
    if (json_array_size(rows) == 1)
        json_array_clear(rows);
    else
        fputc('\n', out);
    print_table(out, rows);
}

static void print_layers_of(const json_t *team, FILE *out)
{
    json_t *rows =
        json_pack("[[ssssssss]]", "Layer", "count", "min", "mean", "p50", "p99", "p99.9", "max");

    for (enum layer_name name = 0; name < LAYER_COUNT; name++) {
        const json_t *layer = json_object_get(team, layer_key(name)),
                     *heads = json_array_get(rows, 0);
        json_t *row = layer ? new_row(rows) : NULL;

        add(row, layer_title(name));
        for (size_t i = 1; i < json_array_size(heads); i++)
            add(row, quantity(member_number(layer, json_string_value(json_array_get(heads, i))),
                              i == 1 || name == LAYER_BATCH ? "" : "ns")
                         .text);
    }
    print_table(out, rows);
}

static void print_medians(const json_t *teams, FILE *out)
{
    json_t *rows = json_pack("[[s]]", "Medians"), *team;
    size_t i;

    for (enum layer_name name = 0; name < LAYER_COUNT; name++)
        add(json_array_get(rows, 0), layer_title(name));
    json_array_foreach (teams, i, team) {
        json_t *row = new_row(rows);

        add(row, member_text(team, "flows"));
        for (enum layer_name name = 0; name < LAYER_COUNT; name++) {
            const json_t *layer = json_object_get(team, layer_key(name));

            add(row,
                layer ? quantity(member_number(layer, "p50"), name == LAYER_BATCH ? "" : "ns").text
                      : "-");
        }
    }
    print_table(out, rows);
}

void terminal_print_layers(const json_t *root, FILE *out)
{
    const json_t *teams = entry_of(root, "observed", "layers");

    if (!teams || json_array_size(json_object_get(root, "trials")) > 1)
        return;
    fputc('\n', out);
    if (json_array_size(teams) == 1)
        print_layers_of(json_array_get(teams, 0), out);
    else
        print_medians(teams, out);
}

bool terminal_print_tables(const json_t *root, FILE *out)
{
    if (json_object_get(root, "tests"))
        print_tests(json_object_get(root, "tests"), out);
    else if (json_object_get(root, "sweep"))
        print_sweep(json_object_get(root, "sweep"), out);
    else if (json_object_get(root, "comparison"))
        print_comparison(json_object_get(root, "comparison"), out);
    else
        return false;
    return true;
}
