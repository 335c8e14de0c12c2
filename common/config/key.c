/* One element of each type of key: to and from text. */
#include "common/config/key.h"

#include <errno.h>
#include <glib.h>
#include <math.h>

#include "common/config/encoding.h"
#include "common/util/text.h"

#define LOAD_SHARE_MAX SCENARIO_SENDERS_MAX /* each of them at the link's rate */

static const char *const nouns[] = {
    [KEY_COUNT] = "a whole number",
    [KEY_TIME] = "a time",
    [KEY_RATE] = "a rate",
    [KEY_SIZE] = "a size",
    [KEY_FREQUENCY] = "a frequency",
    [KEY_RATIO] = "a ratio from 0 to 1, or 0% to 100%",
    [KEY_LOAD] = "a share of the link such as 50%, or a rate such as 25Gbps",
    [KEY_FLAG] = "true or false",
    [KEY_TEXT] = "text",
    [KEY_NAME] = "a name of letters, digits, '.', '_' and '-'",
    [KEY_IP4] = "an IPv4 address",
    [KEY_IP6] = "an IPv6 address",
    [KEY_MAC] = "a MAC address",
    [KEY_ENTRIES] = "a group",
};

static enum units units_of(const struct key *key)
{
    return key->type == KEY_LOAD ? UNITS_RATE : (enum units)key->type;
}

bool key_table_has(const struct key_table *table, const char *path)
{
    size_t length = strcspn(path, ".");

    EACH_KEY (section, key, table) {
        const char *own = *section->prefix ? section->prefix : key->name;

        if (strncmp(own, path, length) == 0 && strchr(".", own[length]))
            return true;
    }
    return false;
}

const char *key_path_after(const struct key_section *section, const struct key *key,
                           const char *path)
{
    size_t prefix = strlen(section->prefix), name = strlen(key->name);

    if (strncmp(path, section->prefix, prefix) != 0 || strncmp(path + prefix, key->name, name) != 0)
        return NULL;
    return path + prefix + name;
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

static void append(struct key_text *to, const char *first, const char *second)
{
    g_strlcat(to->text, first, sizeof(to->text));
    g_strlcat(to->text, second, sizeof(to->text));
}

/* The nth word that a number may be given as; NULL after the last. */
static const char *number_word(const struct key *key, size_t n)
{
    return key->type < KEY_RATIO && key->choices ? key->choices[n] : NULL;
}

struct key_text key_describe(const struct key *key)
{
    struct key_text about = { "" };

    if (key->choices && !number_word(key, 0)) {
        for (size_t i = 0; key->choices[i]; i++)
            append(&about, i == 0 ? "" : key->choices[i + 1] ? ", " : " or ", key->choices[i]);
    } else if (key->power_of_two && key->max / key->min <= 16) {
        for (uint64_t n = key->min; n < key->max; n *= 2)
            append(&about, UNITS_TEXT(UNITS_COUNT, n), 2 * n < key->max ? ", " : " or ");
        append(&about, UNITS_TEXT(UNITS_COUNT, key->max), "");
    } else if (key->type < KEY_RATIO) {
        snprintf(about.text, sizeof(about.text), "%s from %s to %s",
                 key->power_of_two ? "a power of two" : nouns[key->type],
                 UNITS_TEXT(units_of(key), key->min), UNITS_TEXT(units_of(key), key->max));
    } else {
        append(&about, nouns[key->type], "");
    }
    for (size_t i = 0; number_word(key, i); i++)
        append(&about, number_word(key, i + 1) || key->word ? ", " : " or ", number_word(key, i));
    if (key->word)
        append(&about, ", or ", key->word);
    return about;
}

static int refuse(const struct key *key, struct error *err)
{
    return error_set(err, -EINVAL, "it must be %s", key_describe(key).text);
}

static int parse_quantity(const struct key *key, const char *text, struct quantity *quantity,
                          struct error *err)
{
    enum units units = units_of(key);
    int rc = units_parse(units, text, quantity);

    if (rc == -EDOM && key->type != KEY_COUNT)
        return error_set(err, -EINVAL, "write it in %s%s", units_rows[units].examples,
                         key->type == KEY_LOAD ? ", or in % of the link" : "");
    return rc || quantity->value < 0 ? refuse(key, err) : 0;
}

static int parse_number(const struct key *key, const char *text, void *element, struct error *err)
{
    struct quantity given;

    if (parse_quantity(key, text, &given, err))
        return -EINVAL;
    if (key->type == KEY_RATIO) {
        *(double *)element = fabs((double)given.value);
        return given.value > 1 ? refuse(key, err) : 0;
    }
    if (given.value == 0 && key->word && key->word_value == 0) {
        store_number(key, element, 0);
        return 0;
    }
    long double rounded = roundl(given.value);
    bool too_small = rounded < (long double)key->min || (given.value > 0 && given.value < 1);

    if (too_small && given.bare && given.value > 0 &&
        (key->type == KEY_TIME || key->type == KEY_RATE))
        return error_set(err, -EINVAL, "a bare number means %s, and it must be %s; add a unit: %s",
                         key->type == KEY_TIME ? "nanoseconds" : "bit/s", key_describe(key).text,
                         units_rows[units_of(key)].examples);
    if (too_small || rounded > (long double)key->max ||
        (rounded != given.value &&
         (key->type == KEY_COUNT || (key->type == KEY_SIZE && given.bare))) ||
        (key->power_of_two && __builtin_popcountll((uint64_t)rounded) != 1))
        return refuse(key, err);
    store_number(key, element, (uint64_t)rounded);
    return 0;
}

static int parse_load(const struct key *key, const char *text, struct rate *rate, struct error *err)
{
    struct quantity given;

    if (units_parse(UNITS_RATIO, text, &given) == 0 && !given.bare) {
        if (given.value < 0 || given.value > LOAD_SHARE_MAX)
            return error_set(err, -EINVAL, "a share must be from 0%% to %d00%%", LOAD_SHARE_MAX);
        *rate = (struct rate){ RATE_SHARE, fabs((double)given.value) };
        return 0;
    }
    if (parse_quantity(key, text, &given, err))
        return -EINVAL;
    if ((given.value > 0 && given.value < KEY_RATE_MIN_BPS) || given.value > KEY_RATE_MAX_BPS)
        return error_set(err, -EINVAL,
                         "%sit must be 0, from 1kbps to 100Tbps, or a share such as 50%%",
                         given.bare ? "a bare number means bit/s, and " : "");
    *rate = (struct rate){ RATE_BPS, fabs((double)roundl(given.value)) };
    return 0;
}

bool key_same_word(const char *a, const char *b)
{
    for (; *a && *b; a++, b++)
        if (g_ascii_tolower(*a) != g_ascii_tolower(*b) && !(strchr("-_", *a) && strchr("-_", *b)))
            return false;
    return *a == *b;
}

static int parse_choice(const struct key *key, const char *text, void *element, struct error *err)
{
    static const char *const flags[] = {
        "false", "true", "no", "yes", "off", "on", "0", "1", NULL
    };
    const char *const *words = key->type == KEY_FLAG ? flags : key->choices;
    int index = 0;

    while (words[index] && !key_same_word(words[index], text))
        index++;
    if (!words[index])
        return refuse(key, err);
    if (key->type == KEY_FLAG && key->word)
        *(int *)element = index % 2;
    else if (key->type == KEY_FLAG)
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

int key_parse(const struct key *key, const char *text, void *element, struct error *err)
{
    if (key->word && key_same_word(key->word, text)) {
        if (key->word_value)
            store_number(key, element, key->word_value);
        else
            memset(element, 0, key->size);
        return 0;
    }
    for (size_t i = 0; number_word(key, i); i++) {
        if (key_same_word(number_word(key, i), text)) {
            store_number(key, element, key->max + 1 + i);
            return 0;
        }
    }
    switch (key->type) {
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
        return roce_ip_parse(text, element) || roce_ip_is_v4(element) != (key->type == KEY_IP4)
                   ? refuse(key, err)
                   : 0;
    case KEY_MAC:
        return roce_mac_parse(text, element) ? refuse(key, err) : 0;
    default:
        return parse_number(key, text, element, err);
    }
}

void key_set_default(const struct key *key, void *object)
{
    char *element = (char *)object + key->offset;
    g_auto(GStrv) parts = key->array_count ? g_strsplit(key->fallback, ",", 0) : NULL;
    struct error ignored;

    for (size_t i = 0; parts && parts[i]; i++)
        key_parse(key, parts[i], element + i * key->size, &ignored);
    if (key->fallback && !key_takes_list(key))
        key_parse(key, key->fallback, element, &ignored);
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
        return (key->word ? *(const int *)element : *(const bool *)element) ? "true" : "false";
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
        return units_format(key->power_of_two ? UNITS_COUNT : units_of(key),
                            key_number(key, element), text);
    }
}
