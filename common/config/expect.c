#include "common/config/expect.h"

#include <string.h>

#include "common/config/check.h"
#include "common/config/nearest.h"
#include "common/config/parameters.h"

#define SLIP_COST_MAX 8 /* two letters; other measured keys resemble a parameter's more loosely */

/* clang-format off */
#define EXPECT(member) FIELD(struct expect_conf, member)
static const struct key expect_keys[] = {
    { "key", KEY_NAME, EXPECT(key),
      .help = "A key of the result, such as np.cnp_interval. Alone, it expects what the testbed "
              "declares." },
    { "at_least", KEY_TEXT, EXPECT(at_least), "", .help = "The lowest value, in the key's units." },
    { "at_most", KEY_TEXT, EXPECT(at_most), "", .help = "The highest value." },
    { "equals", KEY_TEXT, EXPECT(equals), "",
      .help = "A choice, true or false, a count, or a figure within the tolerance." },
    { "tolerance", KEY_TEXT, EXPECT(tolerance), "",
      .help = "Around equals or the declared figure, such as 10%; empty means the testbed's." },
    { 0 },
};

const struct key_table expect_table = { "expectation", (const struct key_section[]){
    { "", 0, expect_keys,
      .help = "An expectation is met, missed (the whole interval lies outside) or open." },
    { 0 } } };
/* clang-format on */

static const struct sort {
    const char *unit;
    enum units units;
    enum key_type type;
} sorts[] = {
    { "ns", UNITS_TIME, KEY_TIME },    { "bit/s", UNITS_RATE, KEY_RATE },
    { "bytes", UNITS_SIZE, KEY_SIZE }, { "1/s", UNITS_FREQUENCY, KEY_FREQUENCY },
    { "", UNITS_RATIO, KEY_RATIO },
};

int expect_number(const char *text, const char *unit, double *number)
{
    const struct sort *sort = sorts;
    struct quantity quantity;
    int rc;

    while (*sort->unit && strcmp(sort->unit, unit) != 0)
        sort++;
    rc = units_parse(sort->units, text, &quantity);
    *number = (double)quantity.value;
    return rc;
}

bool expect_is_choice(const char *text, const char *choice)
{
    struct key key = { .type = KEY_CHOICE, .size = sizeof(int), CHOICES(choice) };
    struct error ignored;
    int index;

    return key_parse(&key, text, &index, &ignored) == 0;
}

bool expect_is_flag(const char *text, bool flag)
{
    struct error ignored;
    bool value;

    return key_parse(&(struct key){ .type = KEY_FLAG }, text, &value, &ignored) == 0 &&
           value == flag;
}

/* Both limits in one sort of unit, in order. An empty one fits any. */
static int limits_are_sound(const struct draft *entry, const struct expect_conf *expect,
                            const struct key *parameter, struct error *err)
{
    const char *wrong = "at_least";

    for (const struct sort *sort = sorts; sort < sorts + ARRAY_SIZE(sorts); sort++) {
        double low = 0, high = 0;

        if ((parameter && parameter->type != sort->type) ||
            (*expect->at_least && expect_number(expect->at_least, sort->unit, &low)))
            continue;
        wrong = "at_most";
        if (*expect->at_most && expect_number(expect->at_most, sort->unit, &high))
            continue;
        if (*expect->at_least && *expect->at_most && low > high)
            return draft_error(entry, check_blame(entry, "at_most", "at_least"), err,
                               "nothing is at least %s and at most %s; swap them", expect->at_least,
                               expect->at_most);
        return 0;
    }
    return draft_error(entry, wrong, err,
                       "%s is \"%s\"; it must be a number in the units of %s, as in 4us, 25Gbps, "
                       "150KB or 0.5",
                       wrong, strcmp(wrong, "at_most") ? expect->at_least : expect->at_most,
                       expect->key);
}

static int value_suits(const struct draft *entry, const char *name, const char *text,
                       const struct key *parameter, struct error *err)
{
    struct key wide = *parameter;
    uint64_t element;

    /* A limit may lie below the least that a device can be set to, but is a number. */
    wide.min = 0;
    wide.word = NULL;
    if (!*text || !key_parse(&wide, text, &element, err))
        return 0;
    return draft_error(entry, name, err, "%s is \"%s\", for %s; %s", name, text, parameter->name,
                       err->text);
}

static int suits_parameter(const struct draft *entry, const struct expect_conf *expect,
                           const struct key *parameter, struct error *err)
{
    int rc;

    if ((parameter->type == KEY_CHOICE || parameter->type == KEY_FLAG) &&
        (*expect->at_least || *expect->at_most || *expect->tolerance))
        return draft_error(entry, "key", err, "%s is no figure; give it equals, or nothing",
                           expect->key);
    if ((rc = value_suits(entry, "at_least", expect->at_least, parameter, err)) ||
        (rc = value_suits(entry, "at_most", expect->at_most, parameter, err)))
        return rc;
    return value_suits(entry, "equals", expect->equals, parameter, err);
}

/* Which other keys there are is known only once the measures have run. */
static int other_key_is_likely(const struct draft *entry, const struct expect_conf *expect,
                               struct error *err)
{
    struct nearest nearest = { .wanted = expect->key };
    char advice[CONFIG_TEXT_MAX];

    EACH_PARAMETER (row)
        nearest_offer(&nearest, row->key.name);
    if (nearest.best[0] && nearest.cost <= SLIP_COST_MAX)
        return draft_error(entry, "key", err, "unknown key %s; %s", expect->key,
                           nearest_advice(&nearest, "", advice));
    if (!*expect->at_least && !*expect->at_most && !*expect->equals)
        return draft_error(entry, "key", err, "no testbed can declare %s; %s", expect->key,
                           nearest_advice(&nearest, "add at_least, at_most or equals", advice));
    return 0;
}

static int is_sound(const struct draft *entry, const struct expect_conf *expect, struct error *err)
{
    const struct parameter *row = parameter_find(expect->key);
    const struct key *parameter = row ? &row->key : NULL;
    bool has_limit = *expect->at_least || *expect->at_most;
    double share;
    int rc;

    if (has_limit && (*expect->equals || *expect->tolerance))
        return draft_error(entry, *expect->equals ? "equals" : "tolerance", err,
                           "at_least and at_most take no equals or tolerance; keep one kind");
    if (*expect->tolerance &&
        (expect_number(expect->tolerance, "", &share) || share < 0 || share > 1))
        return draft_error(entry, "tolerance", err,
                           "tolerance is \"%s\"; it must be a ratio from 0 to 1, or 0%% to 100%%",
                           expect->tolerance);
    rc = parameter ? suits_parameter(entry, expect, parameter, err)
                   : other_key_is_likely(entry, expect, err);
    return rc || !has_limit ? rc : limits_are_sound(entry, expect, parameter, err);
}

int expect_check(const struct draft *owner, const struct expect_conf *list, size_t count,
                 struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < count; i++)
        rc = is_sound(draft_entry(owner, "expect", i), &list[i], err);
    return rc;
}
