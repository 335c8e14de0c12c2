/* The table of keys. One row drives a key's parsing, bounds, default, text and reference. */
#pragma once

#include "common/config/config.h"
#include "common/config/units.h"

#define KEY_PATH_MAX 256
#define KEY_VALUE_MAX CONFIG_TEXT_MAX
#define KEY_TIME_MAX_NS (NS_PER_S * 24 * 3600)
#define KEY_RATE_MIN_BPS 1000
#define KEY_RATE_MAX_BPS UINT64_C(100000000000000)
#define KEY_SIZE_MAX_BYTES (UINT64_C(1) << 40)

/* Parts of rows that many keys share. */
#define KEY_RATE_RANGE .min = KEY_RATE_MIN_BPS, .max = KEY_RATE_MAX_BPS
#define KEY_OR_NEVER .word = "never", .word_value = TIME_NEVER

/* The parameter that help texts and messages give as an example. */
#define EXAMPLE_PARAMETER "np.cnp_interval"

enum key_type {
    KEY_COUNT = UNITS_COUNT, /* this and the next four: an unsigned field of 32 or 64 bits */
    KEY_TIME = UNITS_TIME,
    KEY_RATE = UNITS_RATE,
    KEY_SIZE = UNITS_SIZE,
    KEY_FREQUENCY = UNITS_FREQUENCY,
    KEY_RATIO = UNITS_RATIO, /* a double, 0 to 1 */
    KEY_LOAD,                /* struct rate */
    KEY_FLAG,                /* a bool; with a `word`, an int */
    KEY_CHOICE,              /* an int: the index in `choices` */
    KEY_CHOICES,             /* a bit for each of `choices` */
    KEY_TEXT,
    KEY_NAME, /* text that is safe in a file's name */
    KEY_IP4,
    KEY_IP6,
    KEY_MAC,
    KEY_ENTRIES, /* groups, each with the keys of `table` */
};

struct key {
    const char *name;
    enum key_type type;
    size_t offset, size;  /* the size of one element, in a list */
    const char *fallback; /* as a user would write it; a list's goes by commas */
    const char *derived;  /* a rule supplies the value, in place of any fallback: how, in words */
    uint64_t min, max;
    bool power_of_two;
    const char *word; /* stands for word_value; for all zeros in a field that is no number */
    uint64_t word_value;
    /* Those of a number stand for `max` + 1 and on, which a rule must replace on loading. */
    const char *const *choices;
    size_t list_max;     /* not 0: the field points to up to this many elements... */
    size_t count_offset; /* ...and this size_t counts them */
    size_t array_count;  /* not 0: the field is an array; elements left out keep the fallback's */
    const struct key_table *table;
    const char *help;
};

/* Each ends at `size`, so that a row can go straight on to its fallback. */
#define FIELD(type, member) .offset = offsetof(type, member), .size = sizeof(((type *)0)->member)
#define ELEMENTS(type, member)                                                                     \
    .offset = offsetof(type, member), .size = sizeof(*((type *)0)->member)
#define LIST(type, member, count, most)                                                            \
    .count_offset = offsetof(type, count), .list_max = (most), ELEMENTS(type, member)
#define ARRAY(type, member) .array_count = ARRAY_SIZE(((type *)0)->member), ELEMENTS(type, member)
#define CHOICES(...) .choices = ((const char *const[]){ __VA_ARGS__, NULL })

enum section_use {
    SECTION_PLAIN,
    SECTION_PRIVATE,  /* left out of traces */
    SECTION_WORKLOAD, /* written only where there is one */
    SECTION_DECLARED, /* only what is stated counts */
    SECTION_MODEL,    /* this and the next: a device's secrets, on that kind of testbed alone */
    SECTION_LAB,
};

/* Keys that share a prefix and a struct. */
struct key_section {
    const char *prefix;
    size_t offset;
    const struct key *keys; /* up to a row with no name */
    enum section_use use;
    const char *help; /* NULL: the reference runs on from the section before */
};

struct key_table {
    const char *noun;
    const struct key_section *sections; /* up to one with no keys */
};

/* The table of a list's entries, or of a file with one section. */
#define KEY_TABLE(noun, keys, about)                                                               \
    {                                                                                              \
        noun, (const struct key_section[])                                                         \
        {                                                                                          \
            { "", 0, keys, .help = (about) },                                                      \
            {                                                                                      \
                0                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }

#define EACH_KEY(section, key_, table)                                                             \
    for (const struct key_section *(section) = (table)->sections; (section)->keys; (section)++)    \
        for (const struct key *(key_) = (section)->keys; (key_)->name; (key_)++)

/* The offsets of these two count from the start of a struct config. */
extern const struct key_table scenario_table, testbed_table;
extern const struct key_table suite_table;
extern struct key device_keys[];
extern const struct key model_keys[], fault_keys[], fleet_keys[], lab_keys[], workload_keys[];

static inline bool section_suits(const struct key_section *section, const struct testbed *testbed)
{
    return (section->use != SECTION_MODEL || testbed->kind == TESTBED_MODEL) &&
           (section->use != SECTION_LAB || testbed->kind == TESTBED_LAB);
}

static inline const struct key_table *config_part_table(enum config_part part)
{
    return part == CONFIG_SCENARIO ? &scenario_table
           : part == CONFIG_SUITE  ? &suite_table
                                   : &testbed_table;
}

static inline bool key_takes_list(const struct key *key)
{
    return key->list_max || key->array_count || key->type == KEY_CHOICES;
}

/* Reads one element. The error reads on from `KEY is "TEXT"; `. */
int key_parse(const struct key *key, const char *text, void *element, struct error *err);

/* Writes one element as key_parse() reads it; of KEY_CHOICES, the lowest bit. */
const char *key_format(const struct key *key, const void *element, char text[KEY_VALUE_MAX]);

struct key_text {
    char text[KEY_VALUE_MAX];
};

/* What one element may be, such as "a time from 1us to 24h". */
struct key_text key_describe(const struct key *key);

/* Stores the fallback, if there is one, in the struct of the key's section. */
void key_set_default(const struct key *key, void *object);

/* Whether the first part of a dotted path is a key or a group of the table. */
bool key_table_has(const struct key_table *table, const char *path);

/* What follows the key's dotted name in `path`; NULL if the path starts otherwise. */
const char *key_path_after(const struct key_section *section, const struct key *key,
                           const char *path);

/* Whether two spellings of a choice are one: neither case nor '-' for '_' matters. */
bool key_same_word(const char *a, const char *b);

/* An element that is a whole number or a choice. */
uint64_t key_number(const struct key *key, const void *element);

/* The elements of a key in the struct of its section. A plain value is one element. */
char *key_elements(const struct key *key, const void *object, size_t *count);
