/* Aligned memory, for free() to release. Like GLib's allocators, these abort if there is none. */
#pragma once

#include <glib.h>
#include <stdlib.h>
#include <string.h>

#define CACHE_LINE_BYTES 64U

/* g_aligned_alloc() would need GLib 2.72. */
static inline void *aligned_new(size_t alignment, size_t bytes)
{
    void *memory;

    if (posix_memalign(&memory, alignment, bytes))
        g_error("no memory for %zu more bytes; use fewer QPs, a lower depth or a smaller buffer",
                bytes);
    return memory;
}

/* Zeroed whole cache lines, so that no two threads' objects share one. */
static inline void *aligned_new_lines(size_t bytes)
{
    bytes = (bytes + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
    return memset(aligned_new(CACHE_LINE_BYTES, bytes), 0, bytes);
}
