/* Finds rows of the table in parameters.c, and reads the values that they describe. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/config/parameters.h"
#include "common/util/arena.h"

/* The loader wants the keys alone, side by side and up to an empty one. */
struct key device_keys[PARAMETER_COUNT + 1];

static __attribute__((constructor)) void list_device_keys(void)
{
    for (size_t i = 0; i < PARAMETER_COUNT; i++)
        device_keys[i] = parameters[i].key;
}

const struct parameter *parameter_find(const char *key)
{
    EACH_PARAMETER (row)
        if (!strcmp(row->key.name, key))
            return row;
    return NULL;
}

const char *parameter_unit(const struct parameter *row)
{
    return row->key.type <= KEY_RATIO ? units_rows[row->key.type].name : "";
}

bool value_equals(struct value a, struct value b)
{
    return a.kind == b.kind &&
           (a.kind == VALUE_CHOICE ? !strcmp(a.choice, b.choice) : a.number == b.number);
}

static struct value value_in(const struct key *key, const struct device_params *params)
{
    const void *field = (const char *)params + key->offset;

    if (key->type == KEY_CHOICE)
        return (struct value){ VALUE_CHOICE, 0, key->choices[key_number(key, field)] };
    if (key->type == KEY_FLAG)
        return (struct value){ VALUE_FLAG, *(const bool *)field, NULL };
    return value_of(key->type == KEY_RATIO ? *(const double *)field
                                           : (double)key_number(key, field));
}

struct value parameter_declared(const struct parameter *row, const struct declared *declared)
{
    return declared->stated >> (row - parameters) & 1 ? value_in(&row->key, &declared->params)
                                                      : (struct value){ 0 };
}

struct value parameter_default(const struct parameter *row)
{
    struct device_params defaults = { 0 };

    key_set_default(&row->key, &defaults);
    return value_in(&row->key, &defaults);
}

struct value parameter_harmless(const struct parameter *row, uint64_t link_bps)
{
    if (row->harmless == HARMLESS_DEFAULT)
        return parameter_default(row);
    return row->harmless == HARMLESS_ANY ? (struct value){ 0 } : value_of((double)link_bps);
}

const char *parameter_spelt(const struct parameter *row, struct value value)
{
    const struct key *key = &row->key;
    double rounded = strtod(textf("%.4g", fmax(value.number, 0)), NULL);
    char text[KEY_VALUE_MAX];

    if (value.kind != VALUE_NUMBER)
        return value.choice ? value.choice : value.number != 0 ? "true" : "false";
    if (key->word && value.number == (double)key->word_value)
        return key->word;
    if (key->type == KEY_RATIO)
        return textf("%g", fmin(rounded, 1));
    return textf(
        "%s", units_format((enum units)key->type,
                           (uint64_t)fmin(fmax(rint(rounded), (double)key->min), (double)key->max),
                           text));
}
