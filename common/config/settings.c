#include "common/config/settings.h"

#include "common/config/encoding.h"

void *loader_keep(struct loader *loader, void *block)
{
    if (!loader->blocks)
        loader->blocks = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(loader->blocks, block);
    return block;
}

int loader_finish(struct loader *loader, struct error *err)
{
    g_clear_pointer(&loader->blocks, g_ptr_array_unref);
    encoding_clean(loader->error.text);
    return loader->status ? error_set(err, loader->status, "%s", loader->error.text) : 0;
}

void refuse_at(struct origin origin, const char *format, ...)
{
    struct error *err = &origin.loader->error;
    va_list args;

    if (origin.loader->status)
        return;
    origin.loader->status = -EINVAL;
    va_start(args, format);
    vsnprintf(err->text, sizeof(err->text), format, args);
    va_end(args);
    if (origin.line)
        error_prefix(err, "%s:%u", origin.label, origin.line);
    else
        error_prefix(err, "%.200s", origin.label);
}

struct settings *settings_new(const struct key_table *table, struct origin origin)
{
    size_t count = 0;

    EACH_KEY (section, key, table)
        count++;
    struct settings *settings = g_malloc(sizeof(*settings) + count * sizeof(*settings->values));

    *settings = (struct settings){ table, origin, 0 };
    EACH_KEY (section, key, table)
        settings->values[settings->count++] = (struct setting){ .section = section, .key = key };
    return loader_keep(origin.loader, settings);
}

void setting_reset(struct setting *value, struct origin origin, size_t count)
{
    size_t most = value->key->list_max + value->key->array_count;

    if (most && count > most) {
        refuse_at(origin, "%s%s has %zu entries; keep to %zu", SETTING_PATH(value), count, most);
        count = 0;
    }
    value->items = loader_keep(origin.loader, g_new0(struct setting_item, count));
    value->origin = origin;
    value->count = count;
}

void setting_from_text(struct setting *value, struct origin origin, const char *text)
{
    bool is_list = key_takes_list(value->key);
    g_autofree char **texts = g_strsplit(text, ",", is_list ? 0 : 1);
    size_t count = g_strv_length(texts);

    for (size_t i = 0; i < count; i++)
        g_strstrip(loader_keep(origin.loader, texts[i]));
    if (count > 1 && !*texts[count - 1]) /* a trailing comma */
        count--;
    setting_reset(value, origin, is_list ? count : 1);
    for (size_t i = 0; i < value->count; i++)
        value->items[i] = (struct setting_item){ origin, texts[i] ? texts[i] : "", NULL };
}

struct setting *settings_find(const struct settings *settings, const char *path)
{
    EACH_SETTING (value, settings) {
        const char *rest = key_path_after(value->section, value->key, path);

        if (rest && !*rest)
            return (struct setting *)value;
    }
    return NULL;
}

static void stretch_time(const struct setting *value, struct origin origin,
                         struct time_stretch stretch, uint64_t *time_ns)
{
    if (stretch.to_ns <= stretch.from_ns || !origin.line || *time_ns == TIME_NEVER)
        return;
    unsigned __int128 stretched = (unsigned __int128)*time_ns * stretch.to_ns / stretch.from_ns;

    if (stretched > value->key->max)
        refuse_at(origin, "elastic stretches %s%s past %s; shorten it, or set elastic to false",
                  SETTING_PATH(value), UNITS_TEXT(UNITS_TIME, value->key->max));
    *time_ns = (uint64_t)stretched;
}

static void bind_items(const struct setting *value, struct time_stretch stretch, char *object)
{
    const struct key *key = value->key;
    char *element = object + key->offset;
    struct error why;

    if (key->list_max && value->count) {
        element = g_malloc0_n(value->count, key->size);
        memcpy(object + key->offset, &element, sizeof(element));
        memcpy(object + key->count_offset, &value->count, sizeof(value->count));
    }
    for (size_t i = 0; i < value->count; i++, element += key->type == KEY_CHOICES ? 0 : key->size) {
        const struct setting_item *item = &value->items[i];

        if (item->entry)
            settings_bind(item->entry, stretch, element);
        else if (key_parse(key, item->text, element, &why))
            refuse_at(item->origin, "%s%s is \"%.80s\"; %s", SETTING_PATH(value), item->text,
                      why.text);
        else if (key->type == KEY_TIME)
            stretch_time(value, item->origin, stretch, (uint64_t *)element);
    }
}

void settings_bind(const struct settings *settings, struct time_stretch stretch, void *object)
{
    EACH_SETTING (value, settings) {
        char *part = (char *)object + value->section->offset;

        if (!value->origin.label || value->key->array_count)
            key_set_default(value->key, part);
        bind_items(value, stretch, part);
    }
    EACH_SETTING (value, settings) {
        if (value->count || value->key->fallback || value->key->derived)
            continue;
        struct origin origin = value->origin.label ? value->origin : settings->origin;

        if (value->key->table)
            refuse_at(origin, "this %s has no %s%s; add %s%s = ( { ... } );", settings->table->noun,
                      SETTING_PATH(value), SETTING_PATH(value));
        else
            refuse_at(origin, "this %s has no %s%s; add it: %s", settings->table->noun,
                      SETTING_PATH(value), key_describe(value->key).text);
    }
}

void settings_unbind(const struct key_table *table, void *object)
{
    EACH_KEY (section, key, table) {
        size_t count;
        char *elements = key_elements(key, (char *)object + section->offset, &count);

        for (size_t i = 0; key->table && i < count; i++)
            settings_unbind(key->table, elements + i * key->size);
        if (key->list_max)
            g_free(elements);
    }
}
