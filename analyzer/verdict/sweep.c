/*
 * A sweep's table and charts. Its axes come from sweep.json and not from the trace, since they may
 * be the model's settings. They label what has been judged already, and decide nothing.
 */
#include "analyzer/batch/batch.h"
#include "analyzer/core/chart.h"
#include "analyzer/result/entry.h"
#include "analyzer/verdict/expectation.h"

#define SWEEP_CHARTS_MAX 16U
#define CURVES_MAX 10U

static size_t length_of(const json_t *axis)
{
    return json_array_size(json_object_get(axis, "texts"));
}

/* With no file, or one that is not this run's, the points go by their numbers. */
static json_t *load_axes(const struct result *result, size_t points)
{
    json_t *axes = batch_load(result, "sweep.json"), *axis;
    size_t product = 1, i;

    json_array_foreach (axes, i, axis)
        product = min_u64(product * length_of(axis), points + 1);
    if (json_is_array(axes) && product == points)
        return axes;
    json_decref(axes);
    return json_array();
}

/* The last axis changes fastest. */
static json_t *settings_at(const json_t *axes, size_t point)
{
    json_t *settings = json_array();

    for (size_t i = json_array_size(axes); i-- > 0;) {
        const json_t *axis = json_array_get(axes, i);
        size_t at = point % length_of(axis);
        const char *text = json_string_value(json_array_get(json_object_get(axis, "texts"), at));

        json_array_insert_new(settings, 0,
                              json_pack("{ss ss sO*}", "key", member_text(axis, "key"), "text",
                                        text ? text : "", "value",
                                        json_array_get(json_object_get(axis, "numbers"), at)));
        point /= length_of(axis);
    }
    return settings;
}

/* "KEY=VALUE, ..." without the axis `left_out`. */
static json_t *name_of(const json_t *point, size_t left_out)
{
    json_t *name = json_string(""), *setting;
    size_t i;

    json_array_foreach (json_object_get(point, "settings"), i, setting) {
        json_t *before = name;

        if (i == left_out)
            continue;
        name = text_json("%s%s%s=%s", json_string_value(before),
                         json_string_length(before) ? ", " : "", member_text(setting, "key"),
                         member_text(setting, "text"));
        json_decref(before);
    }
    return name;
}

static void add_figure(json_t *figures, const char *key, const json_t *entry)
{
    if (!json_object_get(figures, key) &&
        (json_object_get(entry, "value") || json_object_get(entry, "low") ||
         json_object_get(entry, "high")))
        json_object_set_new(figures, key,
                            json_pack("{ss ss ss}", "key", key, "unit", member_text(entry, "unit"),
                                      "help", member_text(entry, "help")));
}

/* The columns: device parameters, then the scenario's other figures, then the tester's rates. */
static json_t *list_figures(const json_t *trials)
{
    json_t *figures = json_object(), *list = json_array(), *trial, *entry;
    const char *key;
    size_t i;

    for (size_t k = 0; (key = device_key(k)); k++)
        json_array_foreach (trials, i, trial)
            add_figure(figures, key, entry_any(trial, key));
    for (int last = 0; last < 2; last++)
        json_array_foreach (trials, i, trial)
            json_object_foreach (json_object_get(trial, "measured"), key, entry)
                if (last || strncmp(key, "throughput.", strlen("throughput.")) != 0)
                    add_figure(figures, key, entry);
    json_object_foreach (figures, key, entry)
        json_array_append(list, entry);
    json_decref(figures);
    return list;
}

static json_t *remark_on(const json_t *trial)
{
    const json_t *rows = json_object_get(trial, "expectations"), *row;
    const json_t *broken = json_array_get(json_object_get(trial, "broken"), 0);

    if ((row = expectation_find(rows, "missed")) || (row = expectation_find(rows, "open")))
        return text_json("%s: %s", member_text(row, "outcome"), member_text(row, "key"));
    if (broken)
        return text_json("%s did not hold", json_string_value(broken));
    return json_string("");
}

static json_t *point_json(const json_t *axes, const json_t *trial, const json_t *figures)
{
    size_t number = member_count(json_object_get(trial, "tags"), "point"), i;
    json_t *entries = json_object(), *figure;

    json_array_foreach (figures, i, figure)
        json_object_set(entries, member_text(figure, "key"),
                        entry_any(trial, member_text(figure, "key")));
    return json_pack("{sI sO so sO so so}", "point", (json_int_t)number + 1, "trial",
                     json_object_get(trial, "index"), "settings", settings_at(axes, number),
                     "valid", json_object_get(trial, "valid"), "remark", remark_on(trial),
                     "figures", entries);
}

/* The numeric axis with the most values; past the last if there is none. */
static size_t choose_x(const json_t *axes)
{
    size_t best = json_array_size(axes), i;
    const json_t *axis;

    json_array_foreach (axes, i, axis)
        if (json_object_get(axis, "numbers") && length_of(axis) > 1 &&
            length_of(axis) > length_of(json_array_get(axes, best)))
            best = i;
    return best;
}

static bool spreads_widely(const json_t *axis)
{
    const json_t *numbers = json_object_get(axis, "numbers");
    size_t count = json_array_size(numbers);

    /* Evenly spaced values have their middle one near half of the last. */
    return count > 2 && json_number_value(json_array_get(numbers, count / 2)) <
                            json_number_value(json_array_get(numbers, count - 1)) / 3;
}

static void draw_figure(struct result *result, const json_t *axes, const json_t *points,
                        const json_t *figure)
{
    size_t x = choose_x(axes), i;
    const json_t *axis = json_array_get(axes, x), *point;
    const char *key = member_text(figure, "key");
    json_t *chart = NULL, *curves = json_object();

    json_array_foreach (points, i, point) {
        const json_t *value = json_object_get(entry_of(point, "figures", key), "value");
        const json_t *setting = json_array_get(json_object_get(point, "settings"), x);
        json_t *name = axis ? name_of(point, x) : json_string("");
        const char *curve = json_string_length(name) ? json_string_value(name) : key;

        if (json_is_number(value) && !chart)
            chart = chart_add(result, key, member_text(figure, "help"),
                              (struct axis){ axis ? member_text(axis, "key") : "point",
                                             member_text(axis, "unit"), spreads_widely(axis) },
                              (struct axis){ key, member_text(figure, "unit"), false });
        if (json_is_number(value) && !json_object_get(curves, curve) &&
            json_object_size(curves) < CURVES_MAX)
            json_object_set(curves, curve, chart_curve(chart, curve, CHART_MARKED));
        if (json_is_number(value))
            chart_point(json_object_get(curves, curve),
                        axis ? member_number(setting, "value") : member_number(point, "point"),
                        json_number_value(value));
        json_decref(name);
    }
    json_decref(curves);
}

static void label_findings(struct result *result, const json_t *points)
{
    json_t *finding, *point;
    size_t i, j;

    json_array_foreach (json_object_get(result->root, "findings"), i, finding)
        json_array_foreach (points, j, point) {
            if (!json_equal(json_object_get(point, "trial"), json_object_get(finding, "trial")))
                continue;
            json_t *name = name_of(point, SIZE_MAX);

            json_object_set_new(
                finding, "evidence",
                text_json("First at point %.0f%s%s. %s", member_number(point, "point"),
                          json_string_length(name) ? ", " : "", json_string_value(name),
                          member_text(finding, "evidence")));
            json_decref(name);
        }
}

/* A point that could not be measured is not made up for by the others. */
static void find_gaps(struct result *result, const json_t *trials, size_t planned)
{
    const json_t *trial;
    const char *key;
    json_t *entry;
    size_t i;

    if (!result->partial && json_array_size(trials) < planned)
        result_undecided(result, text_json("only %zu of the %zu points were run",
                                           json_array_size(trials), planned));
    json_array_foreach (trials, i, trial)
        json_object_foreach (json_object_get(trial, "undetermined"), key, entry)
            if (result->unanswered && json_object_get(entry, "withheld_by"))
                result_undecided(result, text_json("at %s, %s was %s", member_text(trial, "label"),
                                                   key, member_text(entry, "reason")));
}

void sweep_conclude(struct result *result)
{
    json_t *trials = json_object_get(result->root, "trials"), *item;
    size_t planned = member_count(json_object_get(result->root, "about"), "points"), i;
    json_t *figures = list_figures(trials), *points = json_array();

    expectations_conclude(result);
    find_gaps(result, trials, planned);

    json_t *axes = load_axes(result, planned);

    json_array_foreach (trials, i, item)
        json_array_append_new(points, point_json(axes, item, figures));
    label_findings(result, points);
    if (!result->partial)
        json_array_clear(result->charts);
    json_array_foreach (figures, i, item)
        if (json_array_size(result->charts) < SWEEP_CHARTS_MAX)
            draw_figure(result, axes, points, item);
    result->conclusion = text_json("no finding at %zu point%s", json_array_size(points),
                                   json_array_size(points) == 1 ? "" : "s");
    result_section(result, "sweep",
                   json_pack("{so so so}", "axes", axes, "figures", figures, "points", points));
}
