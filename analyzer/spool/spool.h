/*
 * A list that grows with a trial while memory does not: its items lie in a pager, which many spools
 * may share. Items are copied in and out. Their size is a power of two, up to SPOOL_ITEM_MAX, and
 * the same in every call.
 *
 * The pager is a cache of fixed size before a temporary file. Mapping that file would not do: its
 * pages would count as the process's memory, which docs/reference/stages.md promises to stay
 * flat, and a full disk would raise SIGBUS where a write returns an error.
 */
#pragma once

#include <string.h>

#include "analyzer/spool/spill.h"

#define SPOOL_ITEM_MAX 64U
#define SPOOL_HOLDS(type) (sizeof(type) <= SPOOL_ITEM_MAX && SPOOL_ITEM_MAX % sizeof(type) == 0)
#define SPOOL_EXTENTS 18U /* 16 TiB in the smallest pages */

/* A place in the cache. */
struct cached_page {
    uint64_t number;
    unsigned char *bytes;
    struct cached_page *next; /* in its bucket */
    bool used;                /* since the clock algorithm's hand last passed */
    bool dirty;
};

/* All zero is closed. */
struct pager {
    struct cached_page **buckets;
    unsigned bucket_shift, page_shift;
    struct cached_page *cache;
    unsigned char *memory;
    size_t cache_count, hand;
    uint64_t page_count; /* handed out; those that were never written take no space */
    struct spill spill;
    /*
     * The spill's first error. From then on every item reads as zero and writes do nothing, so a
     * caller may finish its work, look here once, and discard what it found.
     */
    int error;
};

/* `cursors` is how many places are worked on by turns. */
void pager_open(struct pager *pager, size_t cursors);

/* Returns the error. */
int pager_close(struct pager *pager);

/* The rare case of pager_find(). */
struct cached_page *pager_fetch(struct pager *pager, uint64_t number);

static inline struct cached_page **pager_bucket(const struct pager *pager, uint64_t number)
{
    return &pager->buckets[number * UINT64_C(0x9e3779b97f4a7c15) >> pager->bucket_shift];
}

/* Valid until the next call. NULL after an error. */
static inline struct cached_page *pager_find(struct pager *pager, uint64_t number)
{
    struct cached_page *page = *pager_bucket(pager, number);

    if (!page || page->number != number)
        return pager_fetch(pager, number);
    page->used = true;
    return page;
}

/* Set `pager` to begin an empty one. It needs no closing. */
struct spool {
    struct pager *pager;
    const void *items; /* in place of a pager, for a short list that is only read */
    size_t count;
    unsigned extent_count;
    /* Counting the list's pages from 1, those from 4^k up to 4^(k+1) lie in a row from here. */
    uint64_t extents[SPOOL_EXTENTS];
};

static inline uint64_t spool_page(const struct spool *spool, size_t offset)
{
    return (offset >> spool->pager->page_shift) + 1;
}

static inline unsigned spool_extent(uint64_t page)
{
    return (63U - (unsigned)__builtin_clzll(page)) / 2;
}

/* Valid until the pager is next used. NULL after its error. */
static inline unsigned char *spool_find(const struct spool *spool, size_t offset, bool to_write)
{
    uint64_t nth = spool_page(spool, offset);
    unsigned extent = spool_extent(nth);
    struct cached_page *page =
        pager_find(spool->pager, spool->extents[extent] + nth - (UINT64_C(1) << 2 * extent));

    if (!page)
        return NULL;
    if (to_write)
        page->dirty = true;
    return page->bytes + (offset & (((size_t)1 << spool->pager->page_shift) - 1));
}

/* An item that was never put is all zero, beyond the end too. */
static inline void spool_get(const struct spool *spool, size_t index, void *item, size_t bytes)
{
    const unsigned char *place = NULL;

    if (index < spool->count)
        place = spool->pager ? spool_find(spool, index * bytes, false)
                             : (const unsigned char *)spool->items + index * bytes;
    if (place)
        memcpy(item, place, bytes);
    else
        memset(item, 0, bytes);
}

static inline void spool_grow(struct spool *spool, size_t count, size_t bytes)
{
    while (spool->extent_count <= spool_extent(spool_page(spool, (count - 1) * bytes))) {
        spool->extents[spool->extent_count] = spool->pager->page_count;
        spool->pager->page_count += UINT64_C(3) << 2 * spool->extent_count++;
    }
    spool->count = count;
}

/* The list grows to hold it. */
static inline void spool_put(struct spool *spool, size_t index, const void *item, size_t bytes)
{
    unsigned char *place;

    if (index >= spool->count)
        spool_grow(spool, index + 1, bytes);
    if ((place = spool_find(spool, index * bytes, true)))
        memcpy(place, item, bytes);
}

static inline void spool_append(struct spool *spool, const void *item, size_t bytes)
{
    spool_put(spool, spool->count, item, bytes);
}
