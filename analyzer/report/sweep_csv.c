/* A sweep as a spreadsheet: a row for each point, in the units of result.json. */
#include "analyzer/report/report.h"
#include "analyzer/verdict/sweep.h"
#include "common/util/csv.h"

static void put_text(FILE *out, const char *text)
{
    fputc(',', out);
    csv_text(out, text);
}

static void put_value(FILE *out, struct value value)
{
    if (value.kind == VALUE_CHOICE)
        put_text(out, value.choice);
    else if (value.kind == VALUE_FLAG)
        fputs(value.number != 0 ? ",true" : ",false", out);
    else if (value.kind && isfinite(value.number))
        fprintf(out, ",%.15g", value.number);
    else
        fputc(',', out);
}

static void put_row(FILE *out, const struct sweep *sweep, const struct trial_result *trial)
{
    fprintf(out, "%u", sweep_point(trial));
    EACH (axis, sweep->axes) {
        const struct axis_value *setting = sweep_setting(axis, trial);

        put_value(out, setting->number.kind ? setting->number
                                            : (struct value){ VALUE_CHOICE, 0, setting->text });
    }
    EACH (column, sweep->columns) {
        const struct measurement *m = measurement_find(trial->measurements, column->key);

        put_value(out, m ? m->value : value_of(NAN));
        put_value(out, value_of(m ? m->low : NAN));
        put_value(out, value_of(m ? m->high : NAN));
    }
    fputs(trial->broken ? ",false" : ",true", out);
    put_text(out, sweep_remark(trial));
    fputc('\n', out);
}

int report_sweep_csv(const struct result *result, FILE *out)
{
    fputs("point", out);
    EACH (axis, result->sweep->axes)
        put_text(out, axis->key);
    EACH (column, result->sweep->columns) {
        put_text(out, column->key);
        put_text(out, textf("%s.low", column->key));
        put_text(out, textf("%s.high", column->key));
    }
    fputs(",valid,remark\n", out);
    EACH (trial, result->trials)
        put_row(out, result->sweep, trial);
    return 0;
}
