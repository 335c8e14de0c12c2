#include "analyzer/base/huge_pages.h"

#include <glib.h>
#include <sys/mman.h>

#include "common/util/base.h"

#define HUGE_PAGE_BYTES (2 * MIB)

static size_t whole_pages(size_t bytes)
{
    return bytes + -bytes % HUGE_PAGE_BYTES;
}

void *huge_pages_alloc(size_t bytes, size_t busy_bytes)
{
    char *mapped = mmap(NULL, whole_pages(bytes) + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t skipped = -(uintptr_t)mapped % HUGE_PAGE_BYTES;

    if (mapped == MAP_FAILED)
        g_error("failed to allocate %zu bytes", bytes);
    if (skipped)
        munmap(mapped, skipped);
    munmap(mapped + skipped + whole_pages(bytes), HUGE_PAGE_BYTES - skipped);
    madvise(mapped + skipped, whole_pages(busy_bytes), MADV_HUGEPAGE);
    return mapped + skipped;
}

void huge_pages_free(void *memory, size_t bytes)
{
    munmap(memory, whole_pages(bytes));
}
