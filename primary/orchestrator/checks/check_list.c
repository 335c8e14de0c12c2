#include "primary/orchestrator/checks/check_list.h"

#include <glib.h>

#include "common/config/encoding.h"
#include "common/util/text.h"

/* It may quote a log, whose control characters must not reach a terminal. */
__attribute__((format(printf, 1, 0))) static const char *clean_text(const char *format,
                                                                    va_list values)
{
    g_autofree char *text = g_strdup_vprintf(format, values);

    encoding_clean(text);
    return textf("%s", text);
}

void check_add(struct check_list *checks, enum check_outcome outcome, const char *name,
               const char *format, ...)
{
    struct check_row row = {
        .name = name,
        .subject = textf("%s", checks->subject ? checks->subject : ""),
        .outcome = checks->optional ? MIN(outcome, CHECK_WARN) : outcome,
    };
    va_list values;

    va_start(values, format);
    row.detail = clean_text(format, values);
    va_end(values);
    checks->last = APPEND(checks->rows, row);
}

void check_remedy(struct check_list *checks, const char *format, ...)
{
    struct check_row *row = checks->last;
    va_list values;

    va_start(values, format);
    row->remedy = text_join(row->remedy, "\n", clean_text(format, values));
    va_end(values);
}

const char *check_outcome_name(enum check_outcome outcome)
{
    return (const char *[]){ "ok", "note", "warn", "fail", "fail" }[outcome];
}

json_t *check_list_json(const struct check_list *checks)
{
    json_t *rows = json_array();

    EACH (row, checks->rows)
        json_array_append_new(
            rows,
            json_pack("{ss ss ss ss so* ss*}", "check", row->name, "subject", row->subject,
                      "outcome", check_outcome_name(row->outcome), "detail", row->detail, "blocks",
                      row->outcome == CHECK_BLOCKS ? json_true() : NULL, "remedy", row->remedy));
    return rows;
}
