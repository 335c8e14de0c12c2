#include "common/util/text.h"

#include <glib.h>
#include <math.h>

#include "common/util/base.h"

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

const char *quantity_digits(double value, const char *unit, int digits)
{
    double rounds_to_1000 = digits < 4 ? 999.5 : 999.95;

    for (size_t i = 0; i < ARRAY_SIZE(scales); i++) {
        size_t step = 0;

        if (strcmp(unit, scales[i].unit) != 0)
            continue;
        for (; fabs(value) >= rounds_to_1000 && step + 1 < ARRAY_SIZE(scales[i].steps); step++)
            value /= 1000;
        return plain_number(value, digits, scales[i].steps[step]);
    }
    return plain_number(value, digits, "");
}

const char *quantity(double value, const char *unit)
{
    return isnan(value) ? "unknown" : quantity_digits(value, unit, 4);
}

const char *text_join(const char *first, const char *separator, const char *second)
{
    if (!first || !second)
        return first ? first : second;
    return textf("%s%s%s", first, *first && *second ? separator : "", second);
}

const char *text_sentence(const char *clause)
{
    return textf("%c%s.", g_ascii_toupper(*clause), clause + 1);
}

const char *text_take(char *text)
{
    const char *kept = textf("%s", text);

    g_free(text);
    return kept;
}

const char *utc_now_text(void)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();

    return text_take(g_date_time_format(now, "%FT%TZ"));
}
