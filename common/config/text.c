/* Writes a loaded configuration back as libconfig text. */
#include <stdlib.h>
#include <string.h>

#include "common/config/key.h"

#define INDENT 4

static void write_value(FILE *out, const struct key *key, const void *object, int indent);

static void write_element(FILE *out, const struct key *key, const void *element)
{
    char buffer[KEY_VALUE_MAX];
    const char *text = key_format(key, element, buffer);
    size_t digits = strspn(text, "0123456789");

    /* Longer numbers go in quotes, for readers whose libconfig would wrap them. */
    if (key->type == KEY_FLAG || (key->type <= KEY_RATIO && digits < 10 && !text[digits])) {
        fputs(text, out);
        return;
    }
    fputc('"', out);
    for (; *text; text++) {
        if (strchr("\"\\\n", *text))
            fputc('\\', out);
        fputc(*text == '\n' ? 'n' : *text, out);
    }
    fputc('"', out);
}

static bool holds_fallback(const struct key *key, const void *object)
{
    char buffer[KEY_VALUE_MAX];
    size_t count;
    const char *elements = key_elements(key, object, &count);

    if (key_takes_list(key))
        return count == 0;
    return key->fallback && strcmp(key_format(key, elements, buffer), key->fallback) == 0;
}

static void write_entry(FILE *out, const struct key_table *table, const char *entry, int indent)
{
    fprintf(out, "\n%*s{", indent, "");
    for (const struct key_section *section = table->sections; section->keys; section++) {
        for (const struct key *key = section->keys; key->name; key++) {
            if (holds_fallback(key, entry + section->offset))
                continue;
            fprintf(out, " %s%s = ", section->prefix, key->name);
            write_value(out, key, entry + section->offset, indent);
            fputc(';', out);
        }
    }
    fputs(" }", out);
}

static void write_choices(FILE *out, const struct key *key, uint32_t bits)
{
    for (; bits; bits &= bits - 1) {
        write_element(out, key, &bits);
        fputs(bits & (bits - 1) ? ", " : "", out);
    }
}

static void write_value(FILE *out, const struct key *key, const void *object, int indent)
{
    size_t count;
    const char *elements = key_elements(key, object, &count);

    fputs(key_takes_list(key) ? "(" : "", out);
    for (size_t i = 0; i < count; i++) {
        const void *element = elements + i * key->size;

        fputs(i == 0 ? "" : key->table ? "," : ", ", out);
        if (key->table)
            write_entry(out, key->table, element, indent + INDENT);
        else if (key->type == KEY_CHOICES)
            write_choices(out, key, *(const uint32_t *)element);
        else
            write_element(out, key, element);
    }
    fputs(key_takes_list(key) ? ")" : "", out);
}

static bool is_written(const struct config *config, enum config_part part,
                       const struct key_section *section, const struct key *key)
{
    if (section->use == SECTION_DECLARED)
        return config->testbed.declared.stated >> (key - device_keys) & 1;
    return section->use == SECTION_PLAIN ||
           (part == CONFIG_TESTBED && section_suits(section, &config->testbed));
}

/*
 * Closes and opens groups to get from the dotted path `from` to `to`, since stock libconfig takes
 * no dots. Returns the depth, and leaves `*to` at the last part.
 */
static int change_groups(FILE *out, const char *from, const char **to)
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
        fprintf(out, "%*s};\n", (depth + closing) * INDENT, "");
    for (; (*to)[length = strcspn(*to, ".")]; *to += length + 1)
        fprintf(out, "%*s%.*s = {\n", depth++ * INDENT, "", (int)length, *to);
    return depth;
}

static void write_part(FILE *out, const struct config *config, enum config_part part)
{
    const struct key_table *table = part == CONFIG_SCENARIO ? &scenario_table : &testbed_table;
    char before[KEY_PATH_MAX] = "", path[KEY_PATH_MAX];
    const char *name;

    for (const struct key_section *section = table->sections; section->keys; section++) {
        for (const struct key *key = section->keys; key->name; key++) {
            int indent;

            if (!is_written(config, part, section, key))
                continue;
            snprintf(path, sizeof(path), "%s%s", section->prefix, key->name);
            name = path;
            indent = change_groups(out, before, &name) * INDENT;
            fprintf(out, "%*s%s = ", indent, "", name);
            write_value(out, key, (const char *)config + section->offset, indent);
            fputs(";\n", out);
            memcpy(before, path, sizeof(before));
        }
    }
    name = "";
    change_groups(out, before, &name);
}

char *config_text(const struct config *config, enum config_part part)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return NULL;
    write_part(out, config, part);
    if (ferror(out) | fclose(out)) {
        free(text);
        return NULL;
    }
    return text;
}
