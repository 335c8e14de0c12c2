/* One element of each type of key: to and from text. */
#include "common/config/key.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "common/config/encoding.h"

#define LOAD_SHARE_MAX SCENARIO_SENDERS_MAX /* each of them at the link's rate */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static const struct {
    enum units units;
    const char *noun;
} types[] = {
    [KEY_COUNT] = { UNITS_COUNT, "a whole number" },
    [KEY_TIME] = { UNITS_TIME, "a time" },
    [KEY_RATE] = { UNITS_RATE, "a rate" },
    [KEY_SIZE] = { UNITS_SIZE, "a size" },
    [KEY_FREQUENCY] = { UNITS_FREQUENCY, "a frequency" },
    [KEY_RATIO] = { UNITS_RATIO, "a ratio from 0 to 1, or 0% to 100%" },
    [KEY_LOAD] = { UNITS_RATE, "a share of the link such as 50%, or a rate such as 25Gbps" },
    [KEY_FLAG] = { .noun = "true or false" },
    [KEY_TEXT] = { .noun = "text" },
    [KEY_NAME] = { .noun = "a name of letters, digits, '.', '_' and '-'" },
    [KEY_IP4] = { .noun = "an IPv4 address" },
    [KEY_IP6] = { .noun = "an IPv6 address" },
    [KEY_MAC] = { .noun = "a MAC address" },
    [KEY_ENTRIES] = { .noun = "a group" },
};

static bool is_whole(const struct key *key)
{
    return key->type <= KEY_FREQUENCY;
}

uint64_t key_number(const struct key *key, const void *element)
{
    return key->size == sizeof(uint64_t) ? *(const uint64_t *)element : *(const uint32_t *)element;
}

static void store_number(const struct key *key, void *element, uint64_t number)
{
    if (key->size == sizeof(uint64_t))
        *(uint64_t *)element = number;
    else
        *(uint32_t *)element = (uint32_t)number;
}

char *key_elements(const struct key *key, const void *object, size_t *count)
{
    char *field = (char *)object + key->offset;

    if (!key->list_max) {
        *count = key->array_count ? key->array_count : 1;
        return field;
    }
    memcpy(count, (const char *)object + key->count_offset, sizeof(*count));
    memcpy(&field, (const char *)object + key->offset, sizeof(field));
    return field;
}

static void append(char text[KEY_VALUE_MAX], const char *first, const char *second)
{
    size_t used = strlen(text);

    snprintf(text + used, KEY_VALUE_MAX - used, "%s%s", first, second);
}

static void describe_range(const struct key *key, char text[KEY_VALUE_MAX])
{
    char number[UNITS_TEXT_MAX];

    if (key->power_of_two && key->max / key->min <= 16) {
        for (uint64_t n = key->min; n <= key->max; n *= 2)
            append(text,
                   n == key->min  ? ""
                   : n < key->max ? ", "
                                  : " or ",
                   units_format(UNITS_COUNT, n, number));
        return;
    }
    append(text, key->power_of_two ? "a power of two" : types[key->type].noun, "");
    append(text, " from ", units_format(types[key->type].units, key->min, number));
    append(text, " to ", units_format(types[key->type].units, key->max, number));
}

const char *key_describe(const struct key *key, char text[KEY_VALUE_MAX])
{
    text[0] = '\0';
    if (key->choices) {
        for (size_t i = 0; key->choices[i]; i++)
            append(text, i == 0 ? "" : key->choices[i + 1] ? ", " : " or ", key->choices[i]);
    } else if (is_whole(key)) {
        describe_range(key, text);
    } else {
        append(text, types[key->type].noun, "");
    }
    if (key->word)
        append(text, ", or ", key->word);
    return text;
}

static int refuse(const struct key *key, struct error *err)
{
    char expected[KEY_VALUE_MAX];

    return error_set(err, -EINVAL, "it must be %s", key_describe(key, expected));
}

static int parse_quantity(const struct key *key, const char *text, struct quantity *quantity,
                          struct error *err)
{
    enum units units = types[key->type].units;
    int rc = units_parse(units, text, quantity);

    if (rc == -EDOM && key->type != KEY_COUNT)
        return error_set(err, -EINVAL, "write it in %s%s", units_examples(units),
                         key->type == KEY_LOAD ? ", or in % of the link" : "");
    return rc || quantity->value < 0 ? refuse(key, err) : 0;
}

static int parse_whole(const struct key *key, const char *text, void *element, struct error *err)
{
    struct quantity given;
    long double rounded;
    bool too_small;
    int rc = parse_quantity(key, text, &given, err);

    if (rc)
        return rc;
    rounded = roundl(given.value);
    if (given.value == 0 && key->word && key->word_value == 0) {
        store_number(key, element, 0);
        return 0;
    }
    too_small = rounded < (long double)key->min || (given.value > 0 && given.value < 1);
    if (too_small && given.bare && given.value > 0 &&
        (key->type == KEY_TIME || key->type == KEY_RATE)) {
        refuse(key, err);
        return error_set(err, -EINVAL, "a bare number means %s, and %s; add a unit: %s",
                         key->type == KEY_TIME ? "nanoseconds" : "bit/s", err->text,
                         units_examples(types[key->type].units));
    }
    if (too_small || rounded > (long double)key->max ||
        (rounded != given.value &&
         (key->type == KEY_COUNT || (key->type == KEY_SIZE && given.bare))) ||
        (key->power_of_two && __builtin_popcountll((uint64_t)rounded) != 1))
        return refuse(key, err);
    store_number(key, element, (uint64_t)rounded);
    return 0;
}

static int parse_ratio(const struct key *key, const char *text, double *ratio, struct error *err)
{
    struct quantity given;
    int rc = parse_quantity(key, text, &given, err);

    if (rc)
        return rc;
    if (given.value > 1)
        return refuse(key, err);
    *ratio = fabs((double)given.value);
    return 0;
}

static int parse_load(const struct key *key, const char *text, struct rate *rate, struct error *err)
{
    struct quantity given;
    int rc;

    if (units_parse(UNITS_RATIO, text, &given) == 0 && !given.bare) {
        if (given.value < 0 || given.value > LOAD_SHARE_MAX)
            return error_set(err, -EINVAL, "a share must be from 0%% to %d00%%", LOAD_SHARE_MAX);
        *rate = (struct rate){ RATE_SHARE, fabs((double)given.value) };
        return 0;
    }
    rc = parse_quantity(key, text, &given, err);
    if (rc)
        return rc;
    if ((given.value > 0 && given.value < KEY_RATE_MIN_BPS) || given.value > KEY_RATE_MAX_BPS)
        return error_set(err, -EINVAL,
                         "%sit must be 0, from 1kbps to 100Tbps, or a share such as 50%%",
                         given.bare ? "a bare number means bit/s, and " : "");
    *rate = (struct rate){ RATE_BPS, fabs((double)roundl(given.value)) };
    return 0;
}

/* Neither case nor '-' for '_' matters. */
static bool same_word(const char *a, const char *b)
{
    for (; *a && *b; a++, b++)
        if (strncasecmp(a, b, 1) != 0 && !(strchr("-_", *a) && strchr("-_", *b)))
            return false;
    return *a == *b;
}

static int find_word(const char *const *words, const char *text)
{
    for (int i = 0; words[i]; i++)
        if (same_word(words[i], text))
            return i;
    return -1;
}

static int parse_choice(const struct key *key, const char *text, void *element, struct error *err)
{
    static const char *const flags[] = {
        "false", "true", "no", "yes", "off", "on", "0", "1", NULL
    };
    int index = find_word(key->type == KEY_FLAG ? flags : key->choices, text);

    if (index < 0)
        return refuse(key, err);
    if (key->type == KEY_FLAG)
        *(bool *)element = index % 2;
    else if (key->type == KEY_CHOICES)
        *(uint32_t *)element |= 1U << index;
    else
        *(int *)element = index;
    return 0;
}

static int parse_text(const struct key *key, const char *text, char *element, struct error *err)
{
    size_t length = strlen(text);

    if (length >= key->size)
        return error_set(err, -EINVAL, "shorten it from %zu bytes to %zu", length, key->size - 1);
    if (!encoding_is_clean(text))
        return error_set(err, -EINVAL, "it must be UTF-8 text with no control character");
    if (key->type == KEY_NAME && strspn(text, NAME_CHARACTERS) != length)
        return refuse(key, err);
    if (key->type == KEY_NAME && (!length || strchr(".-", text[0])))
        return error_set(err, -EINVAL, "it must start with a letter or a digit");
    strncpy(element, text, key->size);
    return 0;
}

static int parse_ip(const struct key *key, const char *text, struct roce_ip *ip, struct error *err)
{
    if (roce_ip_parse(text, ip) || roce_ip_is_v4(ip) != (key->type == KEY_IP4))
        return refuse(key, err);
    return 0;
}

int key_parse(const struct key *key, const char *text, void *element, struct error *err)
{
    if (key->word && same_word(key->word, text)) {
        if (key->word_value)
            store_number(key, element, key->word_value);
        else
            memset(element, 0, key->size);
        return 0;
    }
    switch (key->type) {
    case KEY_RATIO:
        return parse_ratio(key, text, element, err);
    case KEY_LOAD:
        return parse_load(key, text, element, err);
    case KEY_FLAG:
    case KEY_CHOICE:
    case KEY_CHOICES:
        return parse_choice(key, text, element, err);
    case KEY_TEXT:
    case KEY_NAME:
        return parse_text(key, text, element, err);
    case KEY_IP4:
    case KEY_IP6:
        return parse_ip(key, text, element, err);
    case KEY_MAC:
        return roce_mac_parse(text, element) ? refuse(key, err) : 0;
    default:
        return parse_whole(key, text, element, err);
    }
}

static bool holds_word(const struct key *key, const void *element)
{
    static const char zeros[sizeof(struct roce_ip)];

    if (!key->word)
        return false;
    if (key->type == KEY_LOAD)
        return ((const struct rate *)element)->kind == RATE_UNSET;
    if (key->word_value)
        return key_number(key, element) == key->word_value;
    return memcmp(element, zeros, key->size) == 0;
}

const char *key_format(const struct key *key, const void *element, char text[KEY_VALUE_MAX])
{
    const struct rate *load = key->type == KEY_LOAD ? element : NULL;

    if (holds_word(key, element))
        return key->word;
    switch (key->type) {
    case KEY_RATIO:
        return units_format_ratio(*(const double *)element, false, text);
    case KEY_LOAD:
        return load->kind == RATE_SHARE ? units_format_ratio(load->value, true, text)
                                        : units_format(UNITS_RATE, (uint64_t)load->value, text);
    case KEY_FLAG:
        return *(const bool *)element ? "true" : "false";
    case KEY_CHOICE:
        return key->choices[*(const int *)element];
    case KEY_CHOICES:
        return key->choices[__builtin_ctz(*(const uint32_t *)element)];
    case KEY_TEXT:
    case KEY_NAME:
        return element;
    case KEY_IP4:
    case KEY_IP6:
        return roce_ip_format(element, text);
    case KEY_MAC:
        return roce_mac_format(element, text);
    default:
        return units_format(key->power_of_two ? UNITS_COUNT : types[key->type].units,
                            key_number(key, element), text);
    }
}
