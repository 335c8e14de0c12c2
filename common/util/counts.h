/* A GHashTable that holds a count for each key. A key that it lacks has 0. */
#pragma once

#include <glib.h>

static inline size_t counts_get(GHashTable *counts, const void *key)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(counts, key));
}

/* Adds one, and returns the new count. */
static inline size_t counts_add(GHashTable *counts, const void *key)
{
    size_t count = counts_get(counts, key) + 1;

    g_hash_table_insert(counts, (void *)key, GSIZE_TO_POINTER(count));
    return count;
}
