#include "primary/orchestrator/doctor/checkup.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/config/encoding.h"
#include "common/util/member.h"

#define TEXT_MAX 2048

__attribute__((format(printf, 1, 0))) static json_t *clean_text(const char *format, va_list values)
{
    char text[TEXT_MAX];

    vsnprintf(text, sizeof(text), format, values);
    encoding_clean(text);
    return json_string(text);
}

void checkup_add(struct checkup *checkup, enum outcome outcome, const char *check,
                 const char *format, ...)
{
    static const char *const words[] = { "ok", "note", "warn", "fail", "fail" };
    va_list values;

    if (checkup->optional && outcome > OUTCOME_WARN)
        outcome = OUTCOME_WARN;
    va_start(values, format);
    json_array_append_new(checkup->rows, json_pack("{ss ss ss so so*}", "check", check, "subject",
                                                   checkup->subject, "outcome", words[outcome],
                                                   "detail", clean_text(format, values), "blocks",
                                                   outcome == OUTCOME_BLOCKS ? json_true() : NULL));
    va_end(values);
}

void checkup_remedy(struct checkup *checkup, const char *format, ...)
{
    json_t *row = json_array_get(checkup->rows, json_array_size(checkup->rows) - 1);
    const char *before = member_text(row, "remedy");
    va_list values;

    va_start(values, format);
    json_t *text = clean_text(format, values);

    va_end(values);
    if (text)
        json_object_set_new(
            row, "remedy",
            json_sprintf("%s%s%s", before, *before ? "\n" : "", json_string_value(text)));
    json_decref(text);
}

bool checkup_blocks(const json_t *rows, const char *subject)
{
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        if (member_flag(row, "blocks") && member_is(row, "subject", subject))
            return true;
    return false;
}

size_t checkup_count(const json_t *rows, const char *outcome)
{
    size_t count = 0, i;
    json_t *row;

    json_array_foreach (rows, i, row)
        count += member_is(row, "outcome", outcome);
    return count;
}
