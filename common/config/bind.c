/* Parses a draft into the structs that its table describes. */
#include <stdlib.h>
#include <string.h>

#include "common/config/draft.h"

static int stretch_time(const struct draft_value *value, const struct draft_item *item,
                        struct stretch stretch, uint64_t *time_ns, struct error *err)
{
    char path[KEY_PATH_MAX], most[UNITS_TEXT_MAX];
    unsigned __int128 stretched;

    if (stretch.to_ns <= stretch.from_ns || !item->origin.line || *time_ns == TIME_NEVER)
        return 0;
    stretched = (unsigned __int128)*time_ns * stretch.to_ns / stretch.from_ns;
    if (stretched > value->key->max)
        return origin_error(
            item->origin, err, "elastic stretches %s past %s; shorten it, or set elastic to false",
            draft_path(value, path), units_format(UNITS_TIME, value->key->max, most));
    *time_ns = (uint64_t)stretched;
    return 0;
}

static int bind_item(const struct draft_value *value, const struct draft_item *item,
                     struct stretch stretch, void *element, struct error *err)
{
    char path[KEY_PATH_MAX];

    if (item->entry)
        return draft_bind(item->entry, stretch, element, err);
    if (key_parse(value->key, item->text, element, err))
        return origin_error(item->origin, err, "%s is \"%.80s\"; %s", draft_path(value, path),
                            item->text, err->text);
    return value->key->type == KEY_TIME ? stretch_time(value, item, stretch, element, err) : 0;
}

static int bind_items(const struct draft_value *value, struct stretch stretch, void *object,
                      struct error *err)
{
    const struct key *key = value->key;
    char *base = (char *)object + value->section->offset, *elements = base + key->offset;
    size_t stride = key->type == KEY_CHOICES ? 0 : key->size;
    int rc = 0;

    if (key->list_max && value->count) {
        elements = calloc(value->count, key->size);
        if (!elements)
            return error_set(err, -ENOMEM, "out of memory");
        memcpy(base + key->offset, &elements, sizeof(elements));
        memcpy(base + key->count_offset, &value->count, sizeof(value->count));
    }
    for (size_t i = 0; !rc && i < value->count; i++)
        rc = bind_item(value, &value->items[i], stretch, elements + i * stride, err);
    return rc;
}

static int bind_fallback(const struct draft_value *value, void *object, struct error *err)
{
    struct draft_value fallback = { .section = value->section, .key = value->key };
    int rc = draft_set_text(&fallback, (struct origin){ "default", 0 }, value->key->fallback, err);

    if (!rc)
        rc = bind_items(&fallback, (struct stretch){ 0 }, object, err);
    draft_clear(&fallback);
    return rc;
}

int draft_bind_value(const struct draft_value *value, struct stretch stretch, void *object,
                     struct error *err)
{
    int rc = 0;

    if (value->key->fallback && (!value->origin.label || value->key->array_count))
        rc = bind_fallback(value, object, err);
    return rc ? rc : bind_items(value, stretch, object, err);
}

static int check_required(const struct draft *draft, const struct draft_value *value,
                          struct error *err)
{
    char path[KEY_PATH_MAX], expected[KEY_VALUE_MAX];

    if (value->count || !key_is_required(value->key))
        return 0;
    draft_path(value, path);
    if (value->key->table)
        return draft_error(draft, path, err, "this %s has no %s; add %s = ( { ... } );",
                           draft->table->noun, path, path);
    return draft_error(draft, path, err, "this %s has no %s; add it: %s", draft->table->noun, path,
                       key_describe(value->key, expected));
}

int draft_bind(const struct draft *draft, struct stretch stretch, void *object, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < draft->count; i++)
        rc = draft_bind_value(&draft->values[i], stretch, object, err);
    for (size_t i = 0; !rc && i < draft->count; i++)
        rc = check_required(draft, &draft->values[i], err);
    return rc;
}

static void free_list(const struct key *key, void *object)
{
    size_t count;
    char *elements = key_elements(key, object, &count);

    for (size_t i = 0; key->table && i < count; i++)
        draft_unbind(key->table, elements + i * key->size);
    free(elements);
}

void draft_unbind(const struct key_table *table, void *object)
{
    for (const struct key_section *section = table->sections; section->keys; section++)
        for (const struct key *key = section->keys; key->name; key++)
            if (key->list_max)
                free_list(key, (char *)object + section->offset);
}
