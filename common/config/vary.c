#include "common/config/vary.h"

#include <errno.h>
#include <glib.h>
#include <math.h>

#include "common/config/encoding.h"
#include "common/config/key.h"
#include "common/util/arena.h"

#define EVEN_STEPS_MAX 10
#define DOUBLING_FROM 16 /* a range that spans this factor doubles */
#define SLACK 1e-9L      /* of a step, so that rounding neither loses nor repeats the last point */

/* In the order in which they are tried. */
static const enum units sorts[] = { UNITS_RATIO, UNITS_COUNT, UNITS_TIME,
                                    UNITS_RATE,  UNITS_SIZE,  UNITS_FREQUENCY };

struct range {
    enum units units;
    long double from, to;
    long double step, factor; /* one of them is 0 */
    bool percent;
};

/* What a --set path leads to, past any entry's name or index; NULL if nothing. */
static const struct key *find_key(const struct key_table *table, const char *path)
{
    EACH_KEY (section, key, table) {
        const char *rest = key_path_after(section, key, path);
        const struct key *inner = NULL;

        if (rest && !*rest)
            return key;
        if (!rest || !key->table || !strchr(".[", *rest))
            continue;
        for (; !inner && (rest = strchr(rest, '.')); rest++)
            inner = find_key(key->table, rest + 1);
        return inner;
    }
    return NULL;
}

/* Whether the text is a number in these units that the key could take. A text key takes any. */
static bool reads_as(enum units units, const struct key *key, const char *text, long double *number)
{
    struct quantity quantity;

    if ((key && key->type <= KEY_RATIO && key->type != (enum key_type)units) ||
        units_parse(units, text, &quantity) || quantity.value < 0)
        return false;
    *number = quantity.value;
    if (key && key->type == KEY_LOAD && units != UNITS_RATE)
        return units == UNITS_RATIO && (!quantity.bare || quantity.value == 0);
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
    return fmaxl(multiples[i] * decade, range->units == UNITS_RATIO ? 0 : 1);
}

static int add_text(struct vary_axis *axis, const char *text, struct error *err)
{
    if (axis->count == VARY_POINTS_MAX)
        return error_set(err, -E2BIG, "that is over the limit of %d points; take a larger step",
                         VARY_POINTS_MAX);
    if (axis->count && strcmp(axis->texts[axis->count - 1], text) == 0)
        return error_set(err, -EINVAL, "%s comes twice in a row; to repeat a trial, vary seed",
                         text);
    axis->texts[axis->count++] = textf("%s", text);
    return 0;
}

static int add_number(const struct range *range, long double number, struct vary_axis *axis,
                      struct error *err)
{
    if (range->units != UNITS_RATIO)
        return add_text(axis, UNITS_TEXT(range->units, (uint64_t)roundl(number)), err);
    return add_text(axis, range->percent ? textf("%.9Lg%%", 100 * number) : textf("%.9Lg", number),
                    err);
}

/* If the user gave no step, one is chosen that makes the points between the ends round. */
static int add_range(struct range *range, const struct key *key, struct vary_axis *axis,
                     struct error *err)
{
    bool chosen = range->step == 0 && range->factor == 0;
    long double origin = range->from, end = range->to * (1 + SLACK / 1000);
    int rc = add_number(range, range->from, axis, err);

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
        rc = add_number(range, next, axis, err);
    }
    return !rc && chosen ? add_number(range, range->to, axis, err) : rc;
}

static int read_step(const char *step, struct range *range, struct error *err)
{
    bool multiplies = *step == 'x' || *step == '*';
    struct quantity quantity;

    if (units_parse(multiplies ? UNITS_COUNT : range->units, step + multiplies, &quantity) ||
        quantity.value <= (multiplies ? 1 : 0) ||
        (!multiplies && range->units != UNITS_RATIO && quantity.value < 1) ||
        (!multiplies && range->percent && quantity.bare && quantity.value >= 1))
        return error_set(err, -EINVAL,
                         "the step is \"%s\"; give an amount in the key's units, or a factor such "
                         "as x2",
                         step);
    if (multiplies && range->from == 0)
        return error_set(err, -EINVAL, "no factor leads on from 0; start higher");
    *(multiplies ? &range->factor : &range->step) = quantity.value;
    return 0;
}

/* FROM..TO, with or without :STEP. Overwrites the separators in `item`. */
static int expand_range(char *item, const struct key *key, struct vary_axis *axis,
                        struct error *err)
{
    char *dots = strstr(item, ".."), *to = dots + 2, *step = strchr(to, ':');
    struct range range = { .percent = strchr(item, '%') };
    size_t sort = 0;

    *dots = '\0';
    if (step)
        *step++ = '\0';
    while (!reads_as(sorts[sort], key, item, &range.from) ||
           !reads_as(sorts[sort], key, to, &range.to) || range.to > (long double)UINT64_MAX)
        if (++sort == ARRAY_SIZE(sorts))
            return error_set(err, -EINVAL,
                             "a range takes two numbers in the key's units, as in 1..64, 2us..8us "
                             "or 10%%..100%%:10%%; list other values with commas");
    range.units = sorts[sort];
    if (range.to < range.from)
        return error_set(err, -EINVAL, "%s is above %s; write the lower end first, with its unit",
                         item, to);
    if (!strpbrk(item, "123456789") || units_parse(UNITS_COUNT, item, &(struct quantity){ 0 }) ||
        !units_parse(UNITS_COUNT, to, &(struct quantity){ 0 }))
        return step && read_step(step, &range, err) ? -EINVAL : add_range(&range, key, axis, err);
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

static int expand_items(const char *list, const struct key *key, struct vary_axis *axis,
                        struct error *err)
{
    int rc = 0;

    for (bool more = true; more && !rc;) {
        size_t length = item_length(list);
        g_autofree char *item = g_strstrip(g_strndup(list, length));

        if (!*item)
            return error_set(err, -EINVAL, "a value is empty; write KEY=A,B,C or KEY=FROM..TO");
        bool is_range = strstr(item, "..") && !strchr("([{\"", *item);

        rc = is_range ? expand_range(item, key, axis, err) : add_text(axis, item, err);
        more = list[length];
        list += length + 1;
    }
    return rc;
}

static json_t *axis_json(const struct vary_axis *axis, const struct key *key)
{
    json_t *texts = json_array();
    long double number;

    for (size_t i = 0; i < axis->count; i++)
        json_array_append_new(texts, json_string(axis->texts[i]));
    for (size_t sort = 0; sort < ARRAY_SIZE(sorts); sort++) {
        json_t *numbers = arena_json(json_array());

        for (size_t i = 0; i < axis->count && reads_as(sorts[sort], key, axis->texts[i], &number);
             i++)
            json_array_append_new(numbers, json_real((double)number));
        if (json_array_size(numbers) == axis->count)
            return json_pack("{ss so ss sO}", "key", axis->key, "texts", texts, "unit",
                             units_rows[sorts[sort]].name, "numbers", numbers);
    }
    return json_pack("{ss so}", "key", axis->key, "texts", texts);
}

static int parse(const char *argument, struct vary_axis *axis, struct error *err)
{
    g_auto(GStrv) sides = g_strsplit(argument, "=", 2);

    if (!encoding_is_clean(argument))
        return error_set(err, -EINVAL, "it must be UTF-8 text with no control character");
    if (g_strv_length(sides) < 2 || !*g_strstrip(sides[0]))
        return error_set(err, -EINVAL, "write KEY=A,B,C or KEY=FROM..TO, such as flows.qps=1..64");
    const struct key *key =
        find_key(&scenario_table, sides[0]) ?: find_key(&testbed_table, sides[0]);
    const char *room[VARY_POINTS_MAX] = { 0 };

    *axis = (struct vary_axis){ textf("%s", sides[0]), arena_copy(room, sizeof(room)), 0, NULL };
    int rc = expand_items(sides[1], key, axis, err);

    axis->json = arena_json(axis_json(axis, key));
    return rc;
}

int vary_parse(const char *argument, struct vary_axis *axis, struct error *err)
{
    int rc = parse(argument, axis, err);

    if (rc) {
        error_prefix(err, "--vary %.200s", argument);
        encoding_clean(err->text);
    }
    return rc;
}
