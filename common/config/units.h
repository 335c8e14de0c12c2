/* Numbers with units, as people write them. */
#pragma once

#include "common/util/base.h"

#define UNITS_TEXT_MAX 48

enum units {
    UNITS_COUNT,
    UNITS_TIME,      /* ns */
    UNITS_RATE,      /* bit/s */
    UNITS_SIZE,      /* bytes */
    UNITS_FREQUENCY, /* 1/s */
    UNITS_RATIO,
};

struct quantity {
    long double value; /* wide enough for every uint64_t */
    bool bare;         /* written with no unit */
};

/* -EINVAL: not a number; -EDOM: a number, but with a unit of another sort. */
int units_parse(enum units units, const char *text, struct quantity *quantity);

/* In the largest unit that loses nothing. */
const char *units_format(enum units units, uint64_t value, char text[UNITS_TEXT_MAX]);

/* The same, into a buffer that lasts until the end of the enclosing block. */
#define UNITS_TEXT(units, value) units_format(units, value, (char[UNITS_TEXT_MAX]){ "" })

/* With the fewest digits that read back the same. */
const char *units_format_ratio(double ratio, bool percent, char text[UNITS_TEXT_MAX]);

struct units_row {
    const char *name;     /* of a figure in result.json: "ns", "bit/s", "bytes", "1/s" or "" */
    const char *examples; /* the usual spellings, for a message */
};

extern const struct units_row units_rows[UNITS_RATIO + 1];
