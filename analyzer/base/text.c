#include "analyzer/base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util/base.h"

#define DIGITS 4
#define DIGITS_MAX 9

static const struct {
    const char *unit;
    const char *steps[4];
} scales[] = {
    { "ns", { " ns", " us", " ms", " s" } },
    { "bit/s", { " b/s", " kb/s", " Mb/s", " Gb/s" } },
    { "bytes", { " B", " KB", " MB", " GB" } },
    { "1/s", { "/s", " k/s", " M/s", " G/s" } },
};

static struct phrase plain_number(double value, int digits, const char *suffix)
{
    struct phrase phrase;
    bool whole = value == floor(value) || fabs(value) >= 1000;

    snprintf(phrase.text, sizeof(phrase.text), whole ? "%.*f%s" : "%.*g%s", whole ? 0 : digits,
             value, suffix);
    return phrase;
}

static struct phrase scaled(double value, const char *unit, int digits)
{
    for (size_t i = 0; i < ARRAY_SIZE(scales); i++) {
        size_t step = 0;

        if (strcmp(unit, scales[i].unit) != 0)
            continue;
        for (; fabs(value) >= 999.95 && step + 1 < ARRAY_SIZE(scales[i].steps); step++)
            value /= 1000;
        return plain_number(value, digits, scales[i].steps[step]);
    }
    return plain_number(value, digits, "");
}

struct phrase quantity(double value, const char *unit)
{
    return scaled(value, unit, DIGITS);
}

json_t *text_vjson(const char *format, va_list arguments)
{
    json_t *string;
    char *text;

    if (vasprintf(&text, format, arguments) < 0)
        return NULL;
    string = json_string(text);
    if (!string) {
        for (char *c = text; *c; c++)
            if (*c & 0x80)
                *c = '?';
        string = json_string(text);
    }
    free(text);
    return string;
}

json_t *text_json(const char *format, ...)
{
    va_list arguments;
    json_t *string;

    va_start(arguments, format);
    string = text_vjson(format, arguments);
    va_end(arguments);
    return string;
}

json_t *number_json(double value)
{
    if (!isfinite(value))
        return json_null();
    if (value == floor(value) && fabs(value) < 0x1p62)
        return json_integer((json_int_t)value);
    return json_real(value);
}

struct phrase value_phrase(const json_t *entry)
{
    const json_t *value = json_object_get(entry, "value");
    const char *flag = json_is_true(value) ? "yes" : "no";
    struct phrase phrase;

    if (json_is_number(value))
        return quantity(json_number_value(value), member_text(entry, "unit"));
    snprintf(phrase.text, sizeof(phrase.text), "%s",
             json_is_string(value) ? json_string_value(value) : flag);
    return phrase;
}

struct phrase range_phrase(const json_t *entry)
{
    const char *unit = member_text(entry, "unit");
    bool has_low = json_is_number(json_object_get(entry, "low"));
    bool has_high = json_is_number(json_object_get(entry, "high"));
    struct phrase low = quantity(member_number(entry, "low"), unit);
    struct phrase high = quantity(member_number(entry, "high"), unit);
    struct phrase range = { "" };

    for (int digits = DIGITS + 1; digits <= DIGITS_MAX && !strcmp(low.text, high.text); digits++) {
        low = scaled(member_number(entry, "low"), unit, digits);
        high = scaled(member_number(entry, "high"), unit, digits);
    }
    if (has_low && has_high)
        snprintf(range.text, sizeof(range.text), "%.60s to %.60s", low.text, high.text);
    else if (has_low || has_high)
        snprintf(range.text, sizeof(range.text), "at %s %.60s", has_low ? "least" : "most",
                 has_low ? low.text : high.text);
    return range;
}
