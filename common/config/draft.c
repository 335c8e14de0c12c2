#include "common/config/draft.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

struct draft *draft_new(const struct key_table *table, struct origin origin)
{
    struct draft *draft;
    size_t count = 0;

    for (const struct key_section *section = table->sections; section->keys; section++)
        for (const struct key *key = section->keys; key->name; key++)
            count++;
    draft = calloc(1, sizeof(*draft) + count * sizeof(draft->values[0]));
    if (!draft)
        return NULL;
    draft->table = table;
    draft->origin = origin;
    for (const struct key_section *section = table->sections; section->keys; section++)
        for (const struct key *key = section->keys; key->name; key++)
            draft->values[draft->count++] = (struct draft_value){ .section = section, .key = key };
    return draft;
}

void draft_free(struct draft *draft)
{
    for (size_t i = 0; draft && i < draft->count; i++)
        draft_clear(&draft->values[i]);
    free(draft);
}

void draft_clear(struct draft_value *value)
{
    for (size_t i = 0; i < value->count; i++) {
        free(value->items[i].text);
        draft_free(value->items[i].entry);
    }
    free(value->items);
    *value = (struct draft_value){ .section = value->section, .key = value->key };
}

int draft_reset(struct draft_value *value, struct origin origin, size_t count, struct error *err)
{
    size_t most = value->key->list_max + value->key->array_count;
    char path[KEY_PATH_MAX];

    if (most && count > most)
        return origin_error(origin, err, "%s has %zu entries; keep to %zu", draft_path(value, path),
                            count, most);
    draft_clear(value);
    value->items = calloc(count + 1, sizeof(*value->items));
    if (!value->items)
        return error_set(err, -ENOMEM, "out of memory");
    value->origin = origin;
    value->count = count;
    return 0;
}

int draft_set_text(struct draft_value *value, struct origin origin, const char *text,
                   struct error *err)
{
    const char *separators = key_takes_list(value->key) ? "," : "";
    size_t count = *text || !*separators;
    int rc;

    for (const char *at = strpbrk(text, separators); at; at = strpbrk(at + 1, separators))
        count += at[1 + strspn(at + 1, " ")] != '\0';
    rc = draft_reset(value, origin, count, err);
    for (size_t i = 0; !rc && i < count; i++) {
        size_t length;

        text += strspn(text, " ");
        length = strcspn(text, separators);
        value->items[i] = (struct draft_item){ origin, strndup(text, length), NULL };
        if (!value->items[i].text)
            return error_set(err, -ENOMEM, "out of memory");
        text += length + 1;
        while (length && value->items[i].text[length - 1] == ' ')
            value->items[i].text[--length] = '\0';
    }
    return rc;
}

const char *draft_path(const struct draft_value *value, char path[KEY_PATH_MAX])
{
    stpcpy(stpcpy(path, value->section->prefix), value->key->name);
    return path;
}

struct draft_value *draft_find(const struct draft *draft, const char *path)
{
    char own[KEY_PATH_MAX];

    for (size_t i = 0; i < draft->count; i++)
        if (strcmp(draft_path(&draft->values[i], own), path) == 0)
            return (struct draft_value *)&draft->values[i];
    return NULL;
}

struct origin draft_origin(const struct draft *draft, const char *path)
{
    return draft_states(draft, path) ? draft_find(draft, path)->origin : draft->origin;
}

void origin_format(struct origin origin, struct error *err, const char *format, ...)
{
    struct error message;
    va_list args;

    va_start(args, format);
    vsnprintf(message.text, sizeof(message.text), format, args);
    va_end(args);
    if (origin.line)
        error_format(err, "%s:%u: %s", origin.label, origin.line, message.text);
    else
        error_format(err, "%.200s: %s", origin.label, message.text);
}
