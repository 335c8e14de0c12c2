#include "analyzer/verdict/sweep.h"

#include <glib.h>

#include "analyzer/core/chart.h"
#include "analyzer/verdict/expectation.h"

#define SWEEP_CHARTS_MAX 16U
#define CURVES_MAX 10U

static const struct axis_value *value_at(const struct sweep_axis *axis, size_t index)
{
    return FIND(value, axis->values, !index--);
}

/* The last axis changes fastest. */
const struct axis_value *sweep_setting(const struct sweep_axis *axis,
                                       const struct trial_result *trial)
{
    size_t point = trial->tags.point.value;

    EACH (faster, axis->next)
        point /= max_u64(LENGTH(faster->values), 1);
    return value_at(axis, point % max_u64(LENGTH(axis->values), 1));
}

/* "KEY=VALUE, ..." without the axis `left_out`; NULL if no other is left. */
static const char *name_of(const struct sweep *sweep, const struct trial_result *trial,
                           const struct sweep_axis *left_out)
{
    const char *name = NULL;

    EACH (axis, sweep->axes)
        if (axis != left_out)
            name =
                text_join(name, ", ", textf("%s=%s", axis->key, sweep_setting(axis, trial)->text));
    return name;
}

static void add_column(struct sweep *sweep, const struct measurement *m)
{
    if (m && !measurement_find(sweep->columns, m->key) &&
        (m->value.kind || measurement_has_bound(m)))
        APPEND(sweep->columns, *m);
}

/* Device parameters, then the scenario's other figures, then the tester's rates. */
static void list_columns(struct sweep *sweep, struct trial_result *trials)
{
    EACH_PARAMETER (parameter)
        EACH (trial, trials)
            add_column(sweep, measurement_find(trial->measurements, parameter->key.name));
    for (int last = 0; last < 2; last++)
        EACH (trial, trials)
            EACH (m, trial->measurements)
                if (m->value.kind && (last || !g_str_has_prefix(m->key, "throughput.")))
                    add_column(sweep, m);
}

const char *sweep_remark(const struct trial_result *trial)
{
    const struct expectation *row =
        FIND(own, trial->expectations, own->outcome == EXPECTATION_MISSED);

    if (row || (row = FIND(own, trial->expectations, own->outcome == EXPECTATION_OPEN)))
        return textf("%s: %s", expectation_outcome_name(row->outcome), row->seen.key);
    return trial->broken ? textf("%s did not hold", invariant_name(trial->broken)) : "";
}

/* The numeric axis with the most values, or NULL. */
static const struct sweep_axis *choose_x(const struct sweep *sweep)
{
    const struct sweep_axis *best = NULL;

    EACH (axis, sweep->axes)
        if (axis->values->number.kind && LENGTH(axis->values) > (best ? LENGTH(best->values) : 1))
            best = axis;
    return best;
}

/* Evenly spaced values have their middle one near half of the last. */
static bool spreads_widely(const struct sweep_axis *axis)
{
    size_t count = LENGTH(axis->values);

    return count > 2 &&
           value_at(axis, count / 2)->number.number < value_at(axis, count - 1)->number.number / 3;
}

static void draw_column(struct result *result, const struct measurement *column)
{
    const struct sweep_axis *x = choose_x(result->sweep);
    struct curve {
        struct curve *next;
        const char *name;
        json_t *points;
    } *curves = NULL;
    json_t *chart = NULL;

    EACH (trial, result->trials) {
        const struct measurement *m = measurement_known(trial->measurements, column->key);
        const char *name = x ? name_of(result->sweep, trial, x) : NULL;
        struct curve *curve = FIND(item, curves, text_is(item->name, name));

        if (!m || m->value.kind != VALUE_NUMBER || (!curve && LENGTH(curves) == CURVES_MAX))
            continue;
        if (!chart)
            chart = chart_add(result, m->key, column->help ? column->help : "",
                              x ? (struct axis){ x->key, x->unit, spreads_widely(x) }
                                : (struct axis){ "point", "", false },
                              (struct axis){ m->key, column->unit, false });
        if (!curve)
            curve = APPEND(
                curves, (struct curve){ NULL, name,
                                        chart_curve(chart, name ? name : m->key, CHART_MARKED) });
        chart_point(curve->points, x ? sweep_setting(x, trial)->number.number : sweep_point(trial),
                    m->value.number);
    }
}

/* A point that could not be measured is not made up for by the others. */
static void find_gaps(struct result *result)
{
    if (!result->partial && LENGTH(result->trials) < result->run->points)
        result_undecided(result, textf("only %zu of the %zu points were run",
                                       LENGTH(result->trials), result->run->points));
    EACH (trial, result->trials)
        EACH (m, trial->measurements)
            if (result->unanswered && m->withheld_by)
                result_undecided(result,
                                 textf("at %s, %s was %s", trial->label, m->key, m->reason));
}

void sweep_conclude(struct result *result)
{
    struct sweep *sweep = result->sweep = ARENA_NEW(struct sweep, .axes = result->run->axes);
    size_t points = LENGTH(result->trials);

    list_columns(sweep, result->trials);
    find_gaps(result);
    EACH (finding, result->findings)
        if (finding->trial)
            finding->evidence =
                textf("%s. %s",
                      text_join(textf("First at point %u", sweep_point(finding->trial)), ", ",
                                name_of(sweep, finding->trial, NULL)),
                      finding->evidence);
    if (!result->partial)
        json_array_clear(result->charts);
    EACH (column, sweep->columns)
        if (json_array_size(result->charts) < SWEEP_CHARTS_MAX)
            draw_column(result, column);
    result->conclusion = textf("no finding at %zu point%s", points, plural(points));
}
