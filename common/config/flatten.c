#include "common/config/flatten.h"

#include "common/config/key.h"

static json_t *joined(json_t *before, const char *text)
{
    json_t *whole = json_sprintf("%s%s%s", json_string_value(before),
                                 json_string_length(before) ? ", " : "", text);

    json_decref(before);
    return whole;
}

static json_t *value_text(const struct key *key, const char *elements, size_t count)
{
    char text[KEY_VALUE_MAX];
    json_t *value = json_string("");

    if (key->type == KEY_CHOICES) {
        for (uint32_t bits = (uint32_t)key_number(key, elements); value && bits; bits &= bits - 1)
            value = joined(value, key_format(key, &bits, text));
        return value;
    }
    for (size_t i = 0; value && i < count; i++)
        value = joined(value, key_format(key, elements + i * key->size, text));
    return value;
}

static bool is_public(const struct config *config, const struct key_section *section,
                      const struct key *key)
{
    if (section->use == SECTION_DECLARED)
        return config->testbed.declared.stated >> (key - device_keys) & 1;
    return section->use == SECTION_PLAIN;
}

static void add_table(json_t *flat, const struct config *config, const struct key_table *table,
                      const char *object, const char *prefix)
{
    for (const struct key_section *section = table->sections; section->keys; section++) {
        for (const struct key *key = section->keys; key->name; key++) {
            char path[KEY_PATH_MAX];
            size_t count;
            const char *elements = key_elements(key, object + section->offset, &count);

            for (size_t i = 0; key->table && i < count; i++) {
                snprintf(path, sizeof(path), "%.128s%s.%zu.", prefix, key->name, i);
                add_table(flat, config, key->table, elements + i * key->size, path);
            }
            snprintf(path, sizeof(path), "%.128s%s%s", prefix, section->prefix, key->name);
            if (!key->table && is_public(config, section, key))
                json_object_set_new(flat, path, value_text(key, elements, count));
        }
    }
}

json_t *config_flatten(const struct config *config, enum config_part part)
{
    json_t *flat = json_object();

    add_table(flat, config, part == CONFIG_SCENARIO ? &scenario_table : &testbed_table,
              (const char *)config, "");
    return flat;
}
