#include "common/config/vary.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/config/encoding.h"
#include "common/config/key.h"

#define EVEN_STEPS_MAX 10
#define DOUBLING_FROM 16 /* a range that spans this factor doubles */
#define SLACK 1e-9L      /* of a step, so that rounding neither loses nor repeats the last point */

static const struct sort {
    enum units units;
    enum key_type type;
    const char *unit;
} sorts[] = {
    { UNITS_RATIO, KEY_RATIO, "" },    { UNITS_COUNT, KEY_COUNT, "" },
    { UNITS_TIME, KEY_TIME, "ns" },    { UNITS_RATE, KEY_RATE, "bit/s" },
    { UNITS_SIZE, KEY_SIZE, "bytes" }, { UNITS_FREQUENCY, KEY_FREQUENCY, "1/s" },
};

struct range {
    const struct sort *sort;
    long double from, to;
    long double step, factor; /* one of them is 0 */
    bool percent;
};

/* What a --set path leads to, past any entry's name or index; NULL if nothing. */
static const struct key *find_key(const struct key_table *table, const char *path)
{
    for (const struct key_section *section = table->sections; section->keys; section++) {
        for (const struct key *key = section->keys; key->name; key++) {
            char own[KEY_PATH_MAX];
            int length = snprintf(own, sizeof(own), "%s%s", section->prefix, key->name);
            const struct key *inner = NULL;

            if (strcmp(own, path) == 0)
                return key;
            if (!key->table || strncmp(own, path, (size_t)length) != 0 ||
                !strchr(".[", path[length]))
                continue;
            for (const char *dot = path + length; !inner && (dot = strchr(dot, '.')); dot++)
                inner = find_key(key->table, dot + 1);
            return inner;
        }
    }
    return NULL;
}

/* A load, and text such as model.fault.value, may be of any sort that the text spells. */
static bool reads_as(const struct sort *sort, const struct key *key, const char *text,
                     long double *number)
{
    struct quantity quantity;

    if ((key && key->type <= KEY_RATIO && key->type != sort->type) ||
        units_parse(sort->units, text, &quantity) || quantity.value < 0)
        return false;
    *number = quantity.value;
    if (key && key->type == KEY_LOAD && sort->type != KEY_RATE)
        return sort->type == KEY_RATIO && (!quantity.bare || quantity.value == 0);
    return true;
}

static long double round_step(const struct range *range)
{
    static const long double multiples[] = { 1, 2, 5, 10 };
    long double least = (range->to - range->from) / EVEN_STEPS_MAX * (1 - SLACK);
    long double decade = powl(10, floorl(log10l(least)));
    size_t i = 0;

    while (multiples[i] * decade < least && i + 1 < ARRAY_SIZE(multiples))
        i++;
    return fmaxl(multiples[i] * decade, range->sort->type == KEY_RATIO ? 0 : 1);
}

static int add_text(json_t *texts, const char *text, struct error *err)
{
    const char *last = json_string_value(json_array_get(texts, json_array_size(texts) - 1));

    if (json_array_size(texts) == VARY_POINTS_MAX)
        return error_set(err, -E2BIG, "that is over the limit of %d points; take a larger step",
                         VARY_POINTS_MAX);
    if (last && strcmp(last, text) == 0)
        return error_set(err, -EINVAL, "%s comes twice in a row; to repeat a trial, vary seed",
                         text);
    return json_array_append_new(texts, json_string(text))
               ? error_set(err, -ENOMEM, "out of memory")
               : 0;
}

static int add_number(const struct range *range, long double number, json_t *texts,
                      struct error *err)
{
    char text[UNITS_TEXT_MAX];

    if (range->sort->type == KEY_RATIO)
        snprintf(text, sizeof(text), "%.9Lg%s", range->percent ? 100 * number : number,
                 range->percent ? "%" : "");
    else
        units_format(range->sort->units, (uint64_t)roundl(number), text);
    return add_text(texts, text, err);
}

/* With no step of the user's, the points between the ends are round numbers. */
static int add_range(struct range *range, const struct key *key, json_t *texts, struct error *err)
{
    bool chosen = range->step == 0 && range->factor == 0;
    long double origin = range->from, end = range->to * (1 + SLACK / 1000);
    int rc = add_number(range, range->from, texts, err);

    if (rc || range->from == range->to)
        return rc;
    if (chosen && range->from > 0 &&
        ((key && key->power_of_two) || range->to >= DOUBLING_FROM * range->from)) {
        range->factor = 2;
    } else if (chosen) {
        range->step = round_step(range);
        origin = floorl(range->from / range->step + SLACK) * range->step;
    }
    if (chosen)
        end = range->to - (range->to - range->from) * SLACK;
    for (int i = 1; !rc; i++) {
        long double next =
            range->factor > 0 ? origin * powl(range->factor, i) : origin + range->step * i;

        if (next > end)
            break;
        rc = add_number(range, next, texts, err);
    }
    return !rc && chosen ? add_number(range, range->to, texts, err) : rc;
}

static int read_step(const char *step, struct range *range, struct error *err)
{
    bool multiplies = *step == 'x' || *step == '*';
    struct quantity quantity;

    if (units_parse(multiplies ? UNITS_COUNT : range->sort->units, step + multiplies, &quantity) ||
        quantity.value <= (multiplies ? 1 : 0) ||
        (!multiplies && range->sort->type != KEY_RATIO && quantity.value < 1))
        return error_set(err, -EINVAL,
                         "the step is \"%s\"; give an amount in the key's units, or a factor such "
                         "as x2",
                         step);
    if (multiplies && range->from == 0)
        return error_set(err, -EINVAL, "no factor leads on from 0; start higher");
    *(multiplies ? &range->factor : &range->step) = quantity.value;
    return 0;
}

/* Cuts `item` up. */
static int expand_range(char *item, const struct key *key, json_t *texts, struct error *err)
{
    char *dots = strstr(item, ".."), *to = dots + 2, *step = strchr(to, ':');
    struct range range = { .sort = sorts, .percent = strchr(item, '%') };

    *dots = '\0';
    if (step)
        *step++ = '\0';
    while (!reads_as(range.sort, key, item, &range.from) ||
           !reads_as(range.sort, key, to, &range.to) || range.to > (long double)UINT64_MAX)
        if (++range.sort == sorts + ARRAY_SIZE(sorts))
            return error_set(err, -EINVAL,
                             "a range takes two numbers in the key's units, as in 1..64, 2us..8us "
                             "or 10%%..100%%:10%%; list other values with commas");
    if (range.to < range.from)
        return error_set(err, -EINVAL, "%s is above %s; write the lower end first, with its unit",
                         item, to);
    if (!strpbrk(item, "123456789") || units_parse(UNITS_COUNT, item, &(struct quantity){ 0 }) ||
        !units_parse(UNITS_COUNT, to, &(struct quantity){ 0 }))
        return step && read_step(step, &range, err) ? -EINVAL : add_range(&range, key, texts, err);
    return error_set(err, -EINVAL, "%s has a unit and %s has none; give both ends one", to, item);
}

/* Up to the next comma that is outside all brackets and quotes. */
static size_t item_length(const char *text)
{
    bool quoted = false;
    size_t length = 0;

    for (int depth = 0; text[length] && (quoted || depth > 0 || text[length] != ','); length++) {
        if (text[length] == '"')
            quoted = !quoted;
        else if (!quoted)
            depth += !!strchr("([{", text[length]) - !!strchr(")]}", text[length]);
    }
    return length;
}

static char *trimmed(char *text, size_t length)
{
    while (length && text[length - 1] == ' ')
        length--;
    text[length] = '\0';
    return text + strspn(text, " ");
}

static int expand_items(char *list, const struct key *key, json_t *texts, struct error *err)
{
    int rc = 0;

    for (bool more = true; more && !rc;) {
        size_t length = item_length(list);

        more = list[length];
        char *item = trimmed(list, length);

        if (!*item)
            return error_set(err, -EINVAL, "a value is empty; write KEY=A,B,C or KEY=FROM..TO");
        if (strstr(item, "..") && !strchr("([{\"", *item))
            rc = expand_range(item, key, texts, err);
        else
            rc = add_text(texts, item, err);
        list += length + 1;
    }
    return rc;
}

static void add_numbers(json_t *axis, const struct key *key)
{
    json_t *texts = json_object_get(axis, "texts"), *text;
    long double number;
    size_t i;

    for (const struct sort *sort = sorts; sort < sorts + ARRAY_SIZE(sorts); sort++) {
        json_t *numbers = json_array();

        json_array_foreach (texts, i, text)
            if (reads_as(sort, key, json_string_value(text), &number))
                json_array_append_new(numbers, json_real((double)number));
        if (json_array_size(numbers) == json_array_size(texts)) {
            json_object_set_new(axis, "unit", json_string(sort->unit));
            json_object_set_new(axis, "numbers", numbers);
            return;
        }
        json_decref(numbers);
    }
}

static int parse(char *argument, json_t **axis, struct error *err)
{
    char *equals = strchr(argument, '=');
    const char *name = equals ? trimmed(argument, (size_t)(equals - argument)) : "";
    const struct key *key = find_key(&scenario_table, name);
    int rc;

    if (!*name)
        return error_set(err, -EINVAL, "write KEY=A,B,C or KEY=FROM..TO, such as flows.qps=1..64");
    if (!key)
        key = find_key(&testbed_table, name);
    *axis = json_pack("{ss s[]}", "key", name, "texts");
    rc = expand_items(equals + 1, key, json_object_get(*axis, "texts"), err);
    if (!rc)
        add_numbers(*axis, key);
    return rc;
}

int vary_parse(const char *argument, json_t **axis, struct error *err)
{
    char *copy = strdup(argument);
    int rc;

    *axis = NULL;
    if (!copy)
        return error_set(err, -ENOMEM, "out of memory");
    rc = encoding_is_clean(copy)
             ? parse(copy, axis, err)
             : error_set(err, -EINVAL, "it must be UTF-8 text with no control character");
    free(copy);
    if (rc) {
        json_decref(*axis);
        error_prefix(err, "--vary %.200s", argument);
        encoding_clean(err->text);
    }
    return rc;
}
