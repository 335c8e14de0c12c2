#include "analyzer/base/text.h"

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

static const char *plain_number(double value, int digits, const char *suffix)
{
    bool whole = value == floor(value) || fabs(value) >= 1000;

    return textf(whole ? "%.*f%s" : "%.*g%s", whole ? 0 : digits, value, suffix);
}

static const char *scaled(double value, const char *unit, int digits)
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

const char *quantity(double value, const char *unit)
{
    return isnan(value) ? "unknown" : scaled(value, unit, DIGITS);
}

const char *range_text(double low, double high, const char *unit)
{
    int digits = DIGITS;

    if (!isfinite(low))
        return isfinite(high) ? textf("at most %s", quantity(high, unit)) : "";
    if (!isfinite(high))
        return textf("at least %s", quantity(low, unit));
    while (digits < DIGITS_MAX && !strcmp(scaled(low, unit, digits), scaled(high, unit, digits)))
        digits++;
    return textf("%s to %s", scaled(low, unit, digits), scaled(high, unit, digits));
}

const char *value_text(struct value value, const char *unit)
{
    if (value.kind == VALUE_NUMBER)
        return quantity(value.number, unit);
    if (value.kind == VALUE_CHOICE)
        return value.choice;
    return value.number != 0 ? "yes" : "no";
}

const char *measurement_range(const struct measurement *m)
{
    return range_text(m->low, m->high, m->unit);
}

const char *measurement_text(const struct measurement *m)
{
    return m->value.kind ? value_text(m->value, m->unit) : measurement_range(m);
}

const char *setting_text(const char *key, struct value setting, const char *unit)
{
    const struct parameter *parameter = parameter_find(key);

    return parameter && parameter->key.word &&
                   value_equals(setting, value_of((double)parameter->key.word_value))
               ? parameter->key.word
               : value_text(setting, unit);
}

const char *text_join(const char *first, const char *separator, const char *second)
{
    if (!first || !second)
        return first ? first : second;
    return textf("%s%s%s", first, separator, second);
}
