#include "common/config/units.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>

#include "common/config/encoding.h"

#define KILO UINT64_C(1000)
#define MEGA (KILO * KILO)
#define GIGA (KILO * MEGA)
#define TERA (KILO * GIGA)

const struct units_row units_rows[] = {
    [UNITS_COUNT] = { "", "no unit" },
    [UNITS_TIME] = { "ns", "ns, us, ms, s, min or h" },
    [UNITS_RATE] = { "bit/s", "bps, kbps, Mbps, Gbps or Tbps" },
    [UNITS_SIZE] = { "bytes", "B, KB, KiB, MB, MiB, GB or GiB" },
    [UNITS_FREQUENCY] = { "1/s", "/s, k/s or M/s" },
    [UNITS_RATIO] = { "", "% or no unit" },
};

/* Spaces separate a unit's spellings, of which we write the first. Larger units come first. */
static const struct {
    enum units units;
    uint64_t scale;
    const char *spellings;
} scales[] = {
    { UNITS_TIME, 3600 * GIGA, "h hr hour hours" },
    { UNITS_TIME, 60 * GIGA, "min mins minute minutes" },
    { UNITS_TIME, GIGA, "s sec secs second seconds" },
    { UNITS_TIME, MEGA, "ms msec millisecond milliseconds" },
    { UNITS_TIME, KILO, "us usec \u00b5s \u03bcs \u00b5sec \u03bcsec microsecond microseconds" },
    { UNITS_TIME, 1, "ns nsec nanosecond nanoseconds" },
    { UNITS_RATE, TERA, "Tbps Tb/s Tbit/s Tbits/s Tbit T" },
    { UNITS_RATE, GIGA, "Gbps Gb/s Gbit/s Gbits/s Gbit G" },
    { UNITS_RATE, MEGA, "Mbps Mb/s Mbit/s Mbits/s Mbit M" },
    { UNITS_RATE, KILO, "kbps kb/s kbit/s kbits/s kbit k" },
    { UNITS_RATE, 1, "bps b/s bit/s bits/s" },
    { UNITS_SIZE, UINT64_C(1) << 40, "TiB" },
    { UNITS_SIZE, TERA, "TB" },
    { UNITS_SIZE, 1 << 30, "GiB" },
    { UNITS_SIZE, GIGA, "GB" },
    { UNITS_SIZE, 1 << 20, "MiB" },
    { UNITS_SIZE, MEGA, "MB" },
    { UNITS_SIZE, KILO, "KB" },
    { UNITS_SIZE, 1 << 10, "KiB" },
    { UNITS_SIZE, 1, "B byte bytes" },
    { UNITS_FREQUENCY, MEGA, "M/s M Mpps MHz" },
    { UNITS_FREQUENCY, KILO, "k/s k kpps kHz" },
    { UNITS_FREQUENCY, 1, "/s pps Hz" },
};

static bool is_spelled(const char *spellings, const char *unit)
{
    size_t length = strlen(unit);

    for (const char *at = spellings; *at; at += strspn(at, " ")) {
        size_t word = strcspn(at, " ");

        if (word == length && strncasecmp(at, unit, length) == 0)
            return true;
        at += word;
    }
    return false;
}

/* Case is free, except where it tells bits from bytes: "GB/s" as a rate, "Mb" as a size. */
static bool mixes_bits_and_bytes(enum units units, const char *unit)
{
    if (units == UNITS_RATE)
        return strstr(unit, "Bps") || strstr(unit, "B/");
    return units == UNITS_SIZE && g_ascii_isupper(unit[0]) && strchr(unit, 'b');
}

static int apply_unit(enum units units, const char *unit, long double *value)
{
    if (units == UNITS_RATIO && strcmp(unit, "%") == 0) {
        *value /= 100;
        return 0;
    }
    if (mixes_bits_and_bytes(units, unit))
        return -EDOM;
    for (size_t i = 0; i < ARRAY_SIZE(scales); i++) {
        if (scales[i].units == units && is_spelled(scales[i].spellings, unit)) {
            *value *= (long double)scales[i].scale;
            return 0;
        }
    }
    return -EDOM;
}

static const char *skip_spaces(const char *text)
{
    while (encoding_space(text))
        text += encoding_space(text);
    return text;
}

int units_parse(enum units units, const char *text, struct quantity *quantity)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* a decimal point is a point */
    char unit[UNITS_TEXT_MAX], *end;
    const char *rest;
    size_t length = 0;

    text = skip_spaces(text);
    quantity->value = strtold_l(text, &end, plain);
    freelocale(plain);
    if (end == text || !isfinite(quantity->value))
        return -EINVAL;
    /* libconfig's mark of a 64-bit integer. */
    rest = skip_spaces(end + (strncmp(end, "LL", 2) == 0 ? 2 : *end == 'L'));
    while (*rest && !encoding_space(rest) && length < sizeof(unit) - 1)
        unit[length++] = *rest++;
    unit[length] = '\0';
    if (*skip_spaces(rest) || strpbrk(unit, "0123456789"))
        return -EINVAL;
    quantity->bare = length == 0;
    return quantity->bare ? 0 : apply_unit(units, unit, &quantity->value);
}

const char *units_format(enum units units, uint64_t value, char text[UNITS_TEXT_MAX])
{
    for (size_t i = 0; value && i < ARRAY_SIZE(scales); i++) {
        if (scales[i].units == units && value % scales[i].scale == 0) {
            snprintf(text, UNITS_TEXT_MAX, "%" PRIu64 "%.*s", value / scales[i].scale,
                     (int)strcspn(scales[i].spellings, " "), scales[i].spellings);
            return text;
        }
    }
    snprintf(text, UNITS_TEXT_MAX, "%" PRIu64, value);
    return text;
}

const char *units_format_ratio(double ratio, bool percent, char text[UNITS_TEXT_MAX])
{
    for (int digits = 6; digits <= 20; digits++) {
        struct quantity back;

        snprintf(text, UNITS_TEXT_MAX, "%.*Lg%s", digits, (percent ? 100.0L : 1.0L) * ratio,
                 percent ? "%" : "");
        if (units_parse(UNITS_RATIO, text, &back) == 0 && (double)back.value == ratio)
            break;
    }
    return text;
}
