/* Writes a loaded configuration back: as libconfig text, or as a flat list of settings. */
#include <glib.h>

#include "common/config/key.h"

#define INDENT 4

static void write_value(GString *out, const struct key *key, const void *object, int indent);

static void write_element(GString *out, const struct key *key, const char *text, bool quotes)
{
    size_t digits = strspn(text, "0123456789");

    /* Longer numbers go in quotes, for readers whose libconfig would wrap them. */
    if (!quotes || (key->type == KEY_FLAG && g_strcmp0(text, key->word)) ||
        (key->type <= KEY_RATIO && digits < 10 && !text[digits])) {
        g_string_append(out, text);
        return;
    }
    g_string_append_c(out, '"');
    for (; *text; text++) {
        if (strchr("\"\\\n", *text))
            g_string_append_c(out, '\\');
        g_string_append_c(out, *text == '\n' ? 'n' : *text);
    }
    g_string_append_c(out, '"');
}

/* Those of a key that holds no groups, with commas between them. */
static void write_elements(GString *out, const struct key *key, const void *object, bool quotes)
{
    char text[KEY_VALUE_MAX];
    size_t count;
    const char *elements = key_elements(key, object, &count);
    uint32_t bits = key->type == KEY_CHOICES ? (uint32_t)key_number(key, elements) : 0;

    if (key->type == KEY_CHOICES)
        count = (size_t)__builtin_popcount(bits);
    for (size_t i = 0; i < count; i++, bits &= bits - 1) {
        const void *element = bits ? (const void *)&bits : elements + i * key->size;

        g_string_append(out, i ? ", " : "");
        write_element(out, key, key_format(key, element, text), quotes);
    }
}

static bool holds_default(const struct key *key, const void *object)
{
    char text[KEY_VALUE_MAX];
    size_t count;
    const char *elements = key_elements(key, object, &count);

    if (key_takes_list(key))
        return count == 0;
    return key->fallback && !key->derived &&
           strcmp(key_format(key, elements, text), key->fallback) == 0;
}

static void write_value(GString *out, const struct key *list, const void *object, int indent)
{
    size_t count;
    const char *entry = key_elements(list, object, &count);

    g_string_append(out, key_takes_list(list) ? "(" : "");
    if (!list->table)
        write_elements(out, list, object, true);
    for (size_t i = 0; list->table && i < count; i++, entry += list->size) {
        g_string_append_printf(out, "%s\n%*s{", i ? "," : "", indent + INDENT, "");
        EACH_KEY (section, key, list->table) {
            if (holds_default(key, entry))
                continue;
            g_string_append_printf(out, " %s = ", key->name);
            write_value(out, key, entry, indent + INDENT);
            g_string_append_c(out, ';');
        }
        g_string_append(out, " }");
    }
    g_string_append(out, key_takes_list(list) ? ")" : "");
}

static bool is_written(const struct config *config, enum config_part part,
                       const struct key_section *section, const struct key *key)
{
    if (section->use == SECTION_DECLARED)
        return config->testbed.declared.stated >> (key - device_keys) & 1;
    if (section->use == SECTION_WORKLOAD)
        return workload_is_set(&config->scenario.workload);
    return section->use == SECTION_PLAIN ||
           (part == CONFIG_TESTBED && section_suits(section, &config->testbed));
}

/*
 * Closes and opens groups to get from the dotted path `from` to `to`, since stock libconfig takes
 * no dots. Returns the depth, and leaves `*to` at the last part.
 */
static int change_groups(GString *out, const char *from, const char **to)
{
    int depth = 0, closing = 0;
    size_t length;

    while (from[length = strcspn(from, ".")] && strncmp(from, *to, length + 1) == 0) {
        from += length + 1;
        *to += length + 1;
        depth++;
    }
    for (; *from; from++)
        closing += *from == '.';
    while (closing--)
        g_string_append_printf(out, "%*s};\n", (depth + closing) * INDENT, "");
    for (; (*to)[length = strcspn(*to, ".")]; *to += length + 1)
        g_string_append_printf(out, "%*s%.*s = {\n", depth++ * INDENT, "", (int)length, *to);
    return depth;
}

char *config_text(const struct config *config, enum config_part part)
{
    char before[KEY_PATH_MAX] = "", path[KEY_PATH_MAX];
    GString *out = g_string_new("");

    EACH_KEY (section, key, config_part_table(part)) {
        const char *name = path;

        if (!is_written(config, part, section, key))
            continue;
        stpcpy(stpcpy(path, section->prefix), key->name);
        int indent = change_groups(out, before, &name) * INDENT;

        g_string_append_printf(out, "%*s%s = ", indent, "", name);
        write_value(out, key, (const char *)config + section->offset, indent);
        g_string_append(out, ";\n");
        memcpy(before, path, sizeof(before));
    }
    change_groups(out, before, &(const char *){ "" });
    return g_string_free(out, FALSE);
}

static void flatten(json_t *flat, const struct config *config, const struct key_table *table,
                    const char *object, const char *prefix)
{
    EACH_KEY (section, key, table) {
        g_autofree char *path = g_strconcat(prefix, section->prefix, key->name, NULL);
        g_autoptr(GString) text = g_string_new("");
        size_t count;
        const char *entries = key_elements(key, object + section->offset, &count);

        /* A workload's requests are data, and far too many to compare as settings. */
        for (size_t i = 0; key->table && section->use != SECTION_WORKLOAD && i < count; i++) {
            g_string_printf(text, "%s.%zu.", path, i);
            flatten(flat, config, key->table, entries + i * key->size, text->str);
        }
        if (key->table || !is_written(config, CONFIG_TESTBED_PUBLIC, section, key))
            continue;
        write_elements(text, key, object + section->offset, false);
        json_object_set_new(flat, path, json_string(text->str));
    }
}

json_t *config_flatten(const struct config *config, enum config_part part)
{
    json_t *flat = json_object();

    flatten(flat, config, config_part_table(part), (const char *)config, "");
    return flat;
}
