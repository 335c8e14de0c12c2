/*
 * What files and --set have said about each key, and where, before any of it is parsed. Later
 * layers overwrite earlier ones here; the result is then bound to the structs.
 */
#pragma once

#include <errno.h>

#include "common/config/key.h"

struct origin {
    const char *label; /* one pointer for each file or --set; NULL: not stated */
    unsigned line;     /* 0: a --set */
};

struct draft_item {
    struct origin origin;
    char *text;          /* a scalar... */
    struct draft *entry; /* ...or a group */
};

struct draft_value {
    const struct key_section *section;
    const struct key *key;
    struct origin origin;
    struct draft_item *items;
    size_t count;
};

struct draft {
    const struct key_table *table;
    struct origin origin;
    size_t count;
    struct draft_value values[]; /* one for each key of the table */
};

/* NULL: no memory. */
struct draft *draft_new(const struct key_table *table, struct origin origin);
void draft_free(struct draft *draft);

/* Empties the value and gives it `count` blank items. */
int draft_reset(struct draft_value *value, struct origin origin, size_t count, struct error *err);
void draft_clear(struct draft_value *value);

/* Sets the items from plain text: a list's by its commas. */
int draft_set_text(struct draft_value *value, struct origin origin, const char *text,
                   struct error *err);

const char *draft_path(const struct draft_value *value, char path[KEY_PATH_MAX]);

/* The value with that dotted name; NULL when the table has none. */
struct draft_value *draft_find(const struct draft *draft, const char *path);

static inline bool draft_states(const struct draft *draft, const char *path)
{
    return draft_find(draft, path)->origin.label;
}

static inline const struct draft *draft_entry(const struct draft *draft, const char *path,
                                              size_t index)
{
    return draft_find(draft, path)->items[index].entry;
}

/* Where the key was stated, or else where its group starts. */
struct origin draft_origin(const struct draft *draft, const char *path);

void origin_format(struct origin origin, struct error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Sets "FILE:LINE: MESSAGE" and yields -EINVAL. */
#define origin_error(origin, err, ...) (origin_format((origin), (err), __VA_ARGS__), -EINVAL)
#define draft_error(draft, path, err, ...) origin_error(draft_origin(draft, path), err, __VA_ARGS__)

/* Times from files are multiplied by to_ns / from_ns. */
struct stretch {
    uint64_t from_ns, to_ns;
};

/* Parses one value, or its fallback, into the struct that its table describes. */
int draft_bind_value(const struct draft_value *value, struct stretch stretch, void *object,
                     struct error *err);

/* The same for all. Success or not, draft_unbind() frees the object's lists. */
int draft_bind(const struct draft *draft, struct stretch stretch, void *object, struct error *err);
void draft_unbind(const struct key_table *table, void *object);
