#include "common/util/arena.h"

#include <glib.h>
#include <string.h>

static GPtrArray *blocks;
static GStringChunk *texts;
static json_t *values;

void *arena_copy(const void *bytes, size_t size)
{
    void *copy = g_memdup2(bytes, size);

    if (!blocks)
        blocks = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(blocks, copy);
    return copy;
}

const char *vtextf(const char *format, va_list arguments)
{
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    g_autofree char *valid = g_utf8_make_valid(raw, -1);

    if (!texts)
        texts = g_string_chunk_new(4096);
    return g_string_chunk_insert_const(texts, valid);
}

const char *textf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *text = vtextf(format, arguments);

    va_end(arguments);
    return text;
}

const char *arena_path(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);

    return arena_copy(path, strlen(path) + 1);
}

json_t *arena_json(json_t *value)
{
    if (!values)
        values = json_array();
    return json_array_append_new(values, value) ? NULL : value;
}

void arena_release(void)
{
    g_clear_pointer(&blocks, g_ptr_array_unref);
    g_clear_pointer(&texts, g_string_chunk_free);
    g_clear_pointer(&values, json_decref);
}
