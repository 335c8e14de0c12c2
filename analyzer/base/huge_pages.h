/* Zeroed memory whose start lies in huge pages, where the kernel has any. */
#pragma once

#include <stddef.h>

/*
 * The first `busy_bytes` are soon all in use, and then cost a fault for each 2 MiB instead of each
 * 4 KiB. The rest takes memory only as it is touched. Like g_malloc(), it never returns NULL.
 */
void *huge_pages_alloc(size_t bytes, size_t busy_bytes);
void huge_pages_free(void *memory, size_t bytes);
