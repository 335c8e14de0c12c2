/* The pages of a spill, behind a cache whose size is fixed when it opens. */
#pragma once

#include "analyzer/spool/spill.h"

/* A place in the cache. */
struct cached_page {
    uint64_t number;
    unsigned char *bytes;
    struct cached_page *next; /* in its bucket */
    bool used;                /* since the hand last passed */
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

/* `cursors` is how many places are worked on by turns. Returns 0 or -ENOMEM. */
int pager_open(struct pager *pager, size_t cursors);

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
