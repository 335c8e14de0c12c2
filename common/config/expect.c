#include "common/config/expect.h"

#include "common/config/check.h"
#include "common/config/parameters.h"
#include "common/config/suggestion.h"

#define SLIP_COST_MAX 8 /* two letters; other measured keys resemble a parameter's more loosely */

/* clang-format off */
#define EXPECT(member) FIELD(struct expect_conf, member)
static const struct key expect_keys[] = {
    { "key", KEY_NAME, EXPECT(key),
      .help = "A key of the result, such as " EXAMPLE_PARAMETER ". Alone, it expects what the "
              "testbed declares." },
    { "at_least", KEY_TEXT, EXPECT(at_least), "", .help = "The lowest value, in the key's units." },
    { "at_most", KEY_TEXT, EXPECT(at_most), "", .help = "The highest value." },
    { "equals", KEY_TEXT, EXPECT(equals), "",
      .help = "A choice, true or false, a count, or a figure within the tolerance." },
    { "tolerance", KEY_TEXT, EXPECT(tolerance), "",
      .help = "Around equals or the declared figure, such as 10%; empty means the testbed's." },
    { 0 },
};

const struct key_table expect_table = KEY_TABLE("expectation", expect_keys,
    "An expectation is met, missed (the whole interval lies outside) or open.");
/* clang-format on */

int expect_number(const char *text, const char *unit, double *number)
{
    enum units units = UNITS_TIME;
    struct quantity quantity;

    while (units < UNITS_RATIO && strcmp(units_rows[units].name, unit) != 0)
        units++;
    int rc = units_parse(units, text, &quantity);

    *number = (double)quantity.value;
    return rc;
}

bool expect_is_flag(const char *text, bool flag)
{
    struct error ignored;
    bool value;

    return key_parse(&(struct key){ .type = KEY_FLAG }, text, &value, &ignored) == 0 &&
           value == flag;
}

/* Both limits in one sort of unit, in order. An empty one fits any. */
static void check_limits(const struct settings *entry, const struct expect_conf *expect,
                         const struct key *parameter)
{
    const char *wrong = "at_least", *text = expect->at_least;
    enum key_type type = !parameter || parameter->type == KEY_COUNT ? KEY_RATIO : parameter->type;

    for (enum units units = UNITS_TIME; units <= UNITS_RATIO; units++) {
        struct quantity low = { 0 }, high = { 0 };

        if ((parameter && type != (enum key_type)units) ||
            (*expect->at_least && units_parse(units, expect->at_least, &low)))
            continue;
        wrong = "at_most", text = expect->at_most;
        if (*expect->at_most && units_parse(units, expect->at_most, &high))
            continue;
        if (*expect->at_least && *expect->at_most && (double)low.value > (double)high.value)
            refuse_key(entry, key_to_blame(entry, "at_most", "at_least"),
                       "nothing is at least %s and at most %s; swap them", expect->at_least,
                       expect->at_most);
        return;
    }
    refuse_key(
        entry, wrong,
        "%s is \"%s\"; it must be a number in the units of %s, as in 4us, 25Gbps, 150KB or 0.5",
        wrong, text, expect->key);
}

static void check_for_parameter(const struct settings *entry, const struct expect_conf *expect,
                                struct key parameter)
{
    const char *names[] = { "at_least", "at_most", "equals" };
    const char *texts[] = { expect->at_least, expect->at_most, expect->equals };
    struct error why;

    if ((parameter.type == KEY_CHOICE || parameter.type == KEY_FLAG) &&
        (*expect->at_least || *expect->at_most || *expect->tolerance))
        refuse_key(entry, "key", "%s is no figure; give it equals, or nothing", expect->key);
    /* A limit may lie below the least that a device can be set to, but is a number. */
    parameter.min = 0;
    parameter.word = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (*texts[i] && key_parse(&parameter, texts[i], &(uint64_t){ 0 }, &why))
            refuse_key(entry, names[i], "%s is \"%s\", for %s; %s", names[i], texts[i],
                       parameter.name, why.text);
}

/* Which other keys there are is known only once the measures have run. */
static void check_other_key(const struct settings *entry, const struct expect_conf *expect)
{
    struct suggestion nearest = { .wanted = expect->key };

    EACH_PARAMETER (row)
        suggestion_offer(&nearest, row->key.name);
    if (nearest.best[0] && nearest.cost <= SLIP_COST_MAX)
        refuse_key(entry, "key", "unknown key %s; %s", expect->key, SUGGESTION_OR(&nearest, ""));
    if (!*expect->at_least && !*expect->at_most && !*expect->equals)
        refuse_key(entry, "key", "no testbed can declare %s; %s", expect->key,
                   SUGGESTION_OR(&nearest, "add at_least, at_most or equals"));
}

void expect_check(const struct settings *owner, const struct expect_conf *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct settings *entry = entry_at(owner, "expect", i);
        const struct expect_conf *expect = &list[i];
        const struct parameter *row = parameter_find(expect->key);
        bool has_limit = *expect->at_least || *expect->at_most;
        double share;

        if (has_limit && (*expect->equals || *expect->tolerance))
            refuse_key(entry, *expect->equals ? "equals" : "tolerance",
                       "at_least and at_most take no equals or tolerance; keep one kind");
        if (*expect->tolerance &&
            (expect_number(expect->tolerance, "", &share) || share < 0 || share > 1))
            refuse_key(entry, "tolerance",
                       "tolerance is \"%s\"; it must be a ratio from 0 to 1, or 0%% to 100%%",
                       expect->tolerance);
        if (row)
            check_for_parameter(entry, expect, row->key);
        else
            check_other_key(entry, expect);
        if (has_limit)
            check_limits(entry, expect, row ? &row->key : NULL);
    }
}
