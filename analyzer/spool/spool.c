#include "analyzer/spool/spool.h"

#include <glib.h>

/* Pages shrink as cursors grow in number, to keep the cache near this size. */
#define CACHE_BYTES (1U << 20)
#define PAGE_SHIFT_MAX 14U
#define PAGE_SHIFT_MIN 8U
#define SPARE_PAGES 16U /* the path of a binary search */
#define BUCKETS_PER_PAGE 8U
/* No list has so many pages, and its low bits spread the lists over the buckets. */
#define KEY_STEP ((UINT64_C(1) << 40) + 0x9e3779b9U)

void pager_open(struct pager *pager, size_t cursors)
{
    size_t count = 2 * cursors + SPARE_PAGES;
    unsigned page_shift = PAGE_SHIFT_MAX, bucket_bits = 1;

    while (page_shift > PAGE_SHIFT_MIN && count << page_shift > CACHE_BYTES)
        page_shift--;
    while ((size_t)1 << bucket_bits < BUCKETS_PER_PAGE * count)
        bucket_bits++;
    *pager = (struct pager){
        .buckets = g_new0(struct cached_page *, (size_t)1 << bucket_bits),
        .bucket_mask = (UINT64_C(1) << bucket_bits) - 1,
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
static struct cached_page *unlist(struct pager *pager, uint64_t key)
{
    struct cached_page **link = &pager->buckets[key & pager->bucket_mask], *page;

    while (*link && (*link)->key != key)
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

static int replace(struct pager *pager, struct cached_page *page, uint64_t key, uint64_t number,
                   bool fresh)
{
    size_t bytes = (size_t)1 << pager->page_shift;
    int rc = page->dirty ? spill_write(&pager->spill, page->bytes, bytes, page->number * bytes) : 0;

    if (page->bytes)
        unlist(pager, page->key);
    *page = (struct cached_page){ .key = key,
                                  .number = number,
                                  .bytes = pager->memory + (size_t)(page - pager->cache) * bytes };
    if (fresh)
        memset(page->bytes, 0, bytes);
    return rc || fresh ? rc : spill_read(&pager->spill, page->bytes, bytes, number * bytes);
}

static struct cached_page *blank_page(struct pager *pager)
{
    pager->cache->bytes = memset(pager->memory, 0, (size_t)1 << pager->page_shift);
    return pager->cache;
}

static uint64_t page_number(const struct spool *spool, uint64_t nth)
{
    unsigned extent = (g_bit_storage(nth + 1) - 1) / 2;

    return spool->extents[extent] + nth + 1 - (UINT64_C(1) << 2 * extent);
}

struct cached_page *spool_fetch(const struct spool *spool, uint64_t nth, size_t item_bytes)
{
    struct pager *pager = spool->pager;
    uint64_t key = spool->key + nth;
    struct cached_page **bucket = &pager->buckets[key & pager->bucket_mask], *page;

    if (pager->error)
        return blank_page(pager);
    if (!(page = unlist(pager, key))) {
        page = choose_victim(pager);
        pager->error = replace(pager, page, key, page_number(spool, nth),
                               nth << pager->page_shift >= spool->count * item_bytes);
    }
    if (pager->error) {
        memset(pager->buckets, 0, sizeof(struct cached_page *) * (pager->bucket_mask + 1));
        return blank_page(pager);
    }
    page->next = *bucket;
    *bucket = page;
    return page;
}

void spool_make_room(struct spool *spool, size_t count, size_t bytes)
{
    struct pager *pager = spool->pager;

    if (!spool->room)
        spool->key = pager->last_key += KEY_STEP;
    while (spool->room < count) {
        uint64_t pages = UINT64_C(3) << 2 * spool->extent_count;

        spool->extents[spool->extent_count++] = pager->page_count;
        pager->page_count += pages;
        spool->room += (pages << pager->page_shift) / bytes;
    }
}
