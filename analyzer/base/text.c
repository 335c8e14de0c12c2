#include "analyzer/base/text.h"

#define DIGITS 4
#define DIGITS_MAX 9

const char *range_text(double low, double high, const char *unit)
{
    int digits = DIGITS;

    if (!isfinite(low))
        return isfinite(high) ? textf("at most %s", quantity(high, unit)) : "";
    if (!isfinite(high))
        return textf("at least %s", quantity(low, unit));
    while (digits < DIGITS_MAX &&
           !strcmp(quantity_digits(low, unit, digits), quantity_digits(high, unit, digits)))
        digits++;
    return textf("%s to %s", quantity_digits(low, unit, digits),
                 quantity_digits(high, unit, digits));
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

const char *ecn_text(unsigned ecn)
{
    static const char *const names[] = { "not-ect", "ect1", "ect0", "ce" };

    return names[ecn];
}
