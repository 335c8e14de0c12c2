#include "analyzer/spool/spool.h"

#include <glib.h>

/* Pages shrink as cursors grow in number, to keep the cache near this size. */
#define CACHE_BYTES (1U << 20)
#define PAGE_SHIFT_MAX 14U
#define PAGE_SHIFT_MIN 8U
#define SPARE_PAGES 16U /* the path of a binary search */

void pager_open(struct pager *pager, size_t cursors)
{
    size_t count = 2 * cursors + SPARE_PAGES;
    unsigned page_shift = PAGE_SHIFT_MAX, bucket_bits = 1;

    while (page_shift > PAGE_SHIFT_MIN && count << page_shift > CACHE_BYTES)
        page_shift--;
    while ((size_t)1 << bucket_bits < 2 * count)
        bucket_bits++;
    *pager = (struct pager){
        .buckets = g_new0(struct cached_page *, (size_t)1 << bucket_bits),
        .bucket_shift = 64 - bucket_bits,
        .page_shift = page_shift,
        .cache = g_new0(struct cached_page, count),
        .memory = g_malloc(count << page_shift),
        .cache_count = count,
    };
}

int pager_close(struct pager *pager)
{
    int error = pager->error;

    spill_close(&pager->spill);
    g_free(pager->buckets);
    g_free(pager->cache);
    g_free(pager->memory);
    *pager = (struct pager){ 0 };
    return error;
}

/* Takes a page out of its bucket; NULL if the cache does not hold it. */
static struct cached_page *unlist(struct pager *pager, uint64_t number)
{
    struct cached_page **link = pager_bucket(pager, number), *page;

    while (*link && (*link)->number != number)
        link = &(*link)->next;
    if ((page = *link))
        *link = page->next;
    return page;
}

/* The clock algorithm: the first page that was not used since the hand last passed it. */
static struct cached_page *choose_victim(struct pager *pager)
{
    for (;;) {
        struct cached_page *page = &pager->cache[pager->hand];

        pager->hand = (pager->hand + 1) % pager->cache_count;
        if (!page->used)
            return page;
        page->used = false;
    }
}

static int replace(struct pager *pager, struct cached_page *page, uint64_t number)
{
    size_t bytes = (size_t)1 << pager->page_shift;
    int rc = page->dirty ? spill_write(&pager->spill, page->bytes, bytes, page->number * bytes) : 0;

    if (page->bytes)
        unlist(pager, page->number);
    *page = (struct cached_page){ .number = number,
                                  .bytes = pager->memory + (size_t)(page - pager->cache) * bytes };
    return rc ? rc : spill_read(&pager->spill, page->bytes, bytes, number * bytes);
}

struct cached_page *pager_fetch(struct pager *pager, uint64_t number)
{
    struct cached_page **bucket = pager_bucket(pager, number), *page;

    if (pager->error)
        return NULL;
    if (!(page = unlist(pager, number))) {
        page = choose_victim(pager);
        pager->error = replace(pager, page, number);
    }
    if (pager->error) {
        memset(pager->buckets, 0, sizeof(struct cached_page *) << (64 - pager->bucket_shift));
        return NULL;
    }
    page->next = *bucket;
    page->used = true;
    *bucket = page;
    return page;
}
