/*
 * What files and --set have stated about each key, and where, still as text. Later layers overwrite
 * earlier ones here; settings_bind() then parses the result into the structs.
 */
#pragma once

#include <errno.h>
#include <glib.h>

#include "common/config/key.h"

/*
 * One load. It owns all settings and their texts, and keeps only the first error, so a step may
 * report a fault and go on.
 */
struct loader {
    GPtrArray *blocks;
    int status; /* 0, or the negative errno of `error` */
    struct error error;
};

/* Returns the block, which lasts until loader_finish(). */
void *loader_keep(struct loader *loader, void *block);

/* Frees the blocks. Returns the status, with its message in `err`. */
int loader_finish(struct loader *loader, struct error *err);

struct origin {
    struct loader *loader;
    const char *label; /* one pointer for each file or --set; NULL: not stated */
    unsigned line;     /* 0: a --set */
};

/* Fails the load with "FILE:LINE: MESSAGE". */
void refuse_at(struct origin origin, const char *format, ...) __attribute__((format(printf, 2, 3)));

struct setting_item {
    struct origin origin;
    const char *text;       /* a scalar... */
    struct settings *entry; /* ...or a group */
};

struct setting {
    const struct key_section *section;
    const struct key *key;
    struct origin origin;
    struct setting_item *items;
    size_t count;
};

/* A file's keys, or those of one entry of a list. */
struct settings {
    const struct key_table *table;
    struct origin origin;
    size_t count;
    struct setting values[]; /* one for each key of the table */
};

#define EACH_SETTING(value, settings)                                                              \
    for (__auto_type(value) = (settings)->values;                                                  \
         (value) < (settings)->values + (settings)->count; (value)++)

/* The arguments for a "%s%s" that prints its dotted name. */
#define SETTING_PATH(value) (value)->section->prefix, (value)->key->name

struct settings *settings_new(const struct key_table *table, struct origin origin);

/* Gives the setting `count` blank items, or refuses so many. */
void setting_reset(struct setting *value, struct origin origin, size_t count);

/* Sets the items from plain text: a list's by its commas. */
void setting_from_text(struct setting *value, struct origin origin, const char *text);

static inline void setting_clear(struct setting *value)
{
    *value = (struct setting){ .section = value->section, .key = value->key };
}

/* The setting with that dotted name; NULL when the table has none. */
struct setting *settings_find(const struct settings *settings, const char *path);

static inline bool is_stated(const struct settings *settings, const char *path)
{
    return settings_find(settings, path)->origin.label;
}

static inline const struct settings *entry_at(const struct settings *settings, const char *list,
                                              size_t index)
{
    return settings_find(settings, list)->items[index].entry;
}

/* Where the key was stated, or else where its group starts. */
static inline struct origin origin_of(const struct settings *settings, const char *path)
{
    return is_stated(settings, path) ? settings_find(settings, path)->origin : settings->origin;
}

#define refuse_key(settings, path, ...) refuse_at(origin_of(settings, path), __VA_ARGS__)

/* Times from files are multiplied by to_ns / from_ns. */
struct time_stretch {
    uint64_t from_ns, to_ns;
};

/* Parses the settings, or the defaults, into the struct that their table describes. */
void settings_bind(const struct settings *settings, struct time_stretch stretch, void *object);

/* Frees the lists that binding gave the object, whether or not the load failed. */
void settings_unbind(const struct key_table *table, void *object);
