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
#include "common/util/base.h"

#define SPOOL_ITEM_MAX 64U
#define SPOOL_HOLDS(type) (sizeof(type) <= SPOOL_ITEM_MAX && SPOOL_ITEM_MAX % sizeof(type) == 0)
#define SPOOL_EXTENTS 18U /* 16 TiB in the smallest pages */

/* A place in the cache. */
struct cached_page {
    uint64_t key;    /* its spool's, plus its place in that */
    uint64_t number; /* in the file */
    unsigned char *bytes;
    struct cached_page *next; /* in its bucket */
    bool used;                /* since the clock algorithm's hand last passed */
    bool dirty;
};

/* All zero is closed. */
struct pager {
    struct cached_page **buckets;
    uint64_t bucket_mask, last_key;
    unsigned page_shift;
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

/* Set `pager` to begin an empty one. It needs no closing. */
struct spool {
    struct pager *pager;
    const void *items; /* in place of a pager, for a short list that is only read */
    size_t count;
    size_t room;  /* items that its extents hold */
    uint64_t key; /* of its first page */
    unsigned extent_count;
    /* Counting the list's pages from 1, those from 4^k up to 4^(k+1) lie in a row from here. */
    uint64_t extents[SPOOL_EXTENTS];
};

/* The rare cases of spool_find() and spool_put(). After an error, the page is blank. */
struct cached_page *spool_fetch(const struct spool *spool, uint64_t nth, size_t item_bytes);
void spool_make_room(struct spool *spool, size_t count, size_t bytes);

/* Valid until the pager is next used. */
static inline unsigned char *spool_find(const struct spool *spool, size_t index, size_t bytes,
                                        bool to_write)
{
    const struct pager *pager = spool->pager;
    size_t offset = index * bytes;
    uint64_t nth = offset >> pager->page_shift, key = spool->key + nth;
    struct cached_page *page = pager->buckets[key & pager->bucket_mask];

    if (__builtin_expect(!page || page->key != key, 0))
        page = spool_fetch(spool, nth, bytes);
    page->used = true;
    if (to_write)
        page->dirty = true;
    return page->bytes + (offset - (nth << pager->page_shift));
}

/* How many of `count` items from `index` on lie in its page. */
static inline size_t spool_row_count(const struct spool *spool, size_t index, size_t count,
                                     size_t bytes)
{
    size_t page_items = ((size_t)1 << spool->pager->page_shift) / bytes;

    return min_u64(count, page_items - (index & (page_items - 1)));
}

/* An item that was never put is all zero, beyond the end too. */
static inline void spool_get(const struct spool *spool, size_t index, void *item, size_t bytes)
{
    static const unsigned char zeros[SPOOL_ITEM_MAX];
    const unsigned char *place = zeros;

    if (__builtin_expect(index < spool->count, 1))
        place = spool->pager ? spool_find(spool, index, bytes, false)
                             : (const unsigned char *)spool->items + index * bytes;
    memcpy(item, place, bytes);
}

/*
 * The items from `index` on that lie side by side, until the pager is next used. Lowers `count`,
 * which must not pass the list's end, to their number.
 */
static inline const void *spool_read_row(const struct spool *spool, size_t index, size_t *count,
                                         size_t bytes)
{
    if (!spool->pager)
        return (const unsigned char *)spool->items + index * bytes;
    *count = spool_row_count(spool, index, *count, bytes);
    return spool_find(spool, index, bytes, false);
}

/* The item, to be changed in place until the pager is next used. The list grows to hold it. */
static inline void *spool_edit(struct spool *spool, size_t index, size_t bytes)
{
    if (index >= spool->room)
        spool_make_room(spool, index + 1, bytes);

    void *item = spool_find(spool, index, bytes, true);

    if (index >= spool->count)
        spool->count = index + 1;
    return item;
}

/* Adds up to `count` items that lie side by side, to be filled in likewise. Lowers it to them. */
static inline void *spool_append_row(struct spool *spool, size_t *count, size_t bytes)
{
    size_t first = spool->count;
    void *items = spool_edit(spool, first, bytes);

    *count = spool_row_count(spool, first, *count, bytes);
    spool->count = first + *count;
    return items;
}

static inline void spool_put(struct spool *spool, size_t index, const void *item, size_t bytes)
{
    memcpy(spool_edit(spool, index, bytes), item, bytes);
}

static inline void spool_append(struct spool *spool, const void *item, size_t bytes)
{
    spool_put(spool, spool->count, item, bytes);
}
