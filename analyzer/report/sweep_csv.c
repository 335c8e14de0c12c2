/* A sweep as a spreadsheet: a row for each point, in the units of result.json. */
#include "analyzer/report/report.h"
#include "analyzer/result/entry.h"
#include "common/util/csv.h"

static const char *const parts[][2] = { { "value", "" }, { "low", ".low" }, { "high", ".high" } };

static void put_cell(FILE *out, const json_t *value)
{
    fputc(',', out);
    if (json_is_number(value))
        fprintf(out, "%.15g", json_number_value(value));
    else if (json_is_boolean(value))
        fputs(json_is_true(value) ? "true" : "false", out);
    else if (json_is_string(value))
        csv_text(out, json_string_value(value));
}

static void put_header(FILE *out, const json_t *sweep)
{
    const json_t *item;
    size_t i;

    fputs("point", out);
    json_array_foreach (json_object_get(sweep, "axes"), i, item)
        put_cell(out, json_object_get(item, "key"));
    json_array_foreach (json_object_get(sweep, "figures"), i, item)
        for (size_t part = 0; part < ARRAY_SIZE(parts); part++) {
            json_t *title = text_json("%s%s", member_text(item, "key"), parts[part][1]);

            put_cell(out, title);
            json_decref(title);
        }
    fputs(",valid,remark\n", out);
}

static void put_row(FILE *out, const json_t *sweep, const json_t *point)
{
    const json_t *item;
    size_t i;

    fprintf(out, "%.0f", member_number(point, "point"));
    json_array_foreach (json_object_get(point, "settings"), i, item)
        put_cell(out, json_object_get(item, json_object_get(item, "value") ? "value" : "text"));
    json_array_foreach (json_object_get(sweep, "figures"), i, item)
        for (size_t part = 0; part < ARRAY_SIZE(parts); part++)
            put_cell(out, json_object_get(entry_of(point, "figures", member_text(item, "key")),
                                          parts[part][0]));
    put_cell(out, json_object_get(point, "valid"));
    put_cell(out, json_object_get(point, "remark"));
    fputc('\n', out);
}

int report_sweep_csv(const struct result *result, FILE *out)
{
    const json_t *sweep = json_object_get(result->root, "sweep"), *point;
    size_t i;

    put_header(out, sweep);
    json_array_foreach (json_object_get(sweep, "points"), i, point)
        put_row(out, sweep, point);
    return 0;
}
