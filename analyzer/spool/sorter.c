#include "analyzer/spool/sorter.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/util/base.h"

#define RUN_ITEMS 65536U
#define READ_ITEMS_MIN 16U

/* RUN_ITEMS items in order, of which a few are at hand. */
struct sorted_run {
    uint8_t *buffer, *at, *end;
    uint64_t next, last; /* of those still in the file; `last` is excluded */
};

static size_t run_items(const struct sorter *sorter, uint64_t first)
{
    return min_u64(sorter->count - first, RUN_ITEMS);
}

static void save(struct sorter *sorter, uint64_t first)
{
    if (!sorter->error)
        sorter->error =
            spill_write(&sorter->spill, sorter->buffer,
                        run_items(sorter, first) * sorter->item_bytes, first * sorter->item_bytes);
    if (!sorter->error && sorter->spill.full)
        sorter->error = -ENOSPC;
}

static void load(struct sorter *sorter, uint8_t *into, uint64_t first, size_t items)
{
    if (!sorter->error)
        sorter->error = spill_read(&sorter->spill, into, items * sorter->item_bytes,
                                   first * sorter->item_bytes);
}

void sorter_add(struct sorter *sorter, const void *item)
{
    size_t at = sorter->count % RUN_ITEMS;

    if (!sorter->buffer)
        sorter->buffer = g_malloc_n(RUN_ITEMS, sorter->item_bytes);
    if (sorter->count && !at)
        save(sorter, sorter->count - RUN_ITEMS);
    memcpy(sorter->buffer + at * sorter->item_bytes, item, sorter->item_bytes);
    sorter->count++;
}

/* A single run never leaves the buffer. */
static void each_run(struct sorter *sorter, void (*visit)(void *, void *), void *context)
{
    bool spilled = sorter->count > RUN_ITEMS;

    if (spilled && !sorter->began)
        save(sorter, (sorter->count - 1) / RUN_ITEMS * RUN_ITEMS);
    sorter->began = true;
    for (uint64_t first = 0; first < sorter->count && !sorter->error; first += RUN_ITEMS) {
        size_t items = run_items(sorter, first);

        if (spilled)
            load(sorter, sorter->buffer, first, items);
        for (size_t i = 0; visit && !sorter->error && i < items; i++)
            visit(context, sorter->buffer + i * sorter->item_bytes);
        if (!visit)
            qsort(sorter->buffer, items, sorter->item_bytes, sorter->compare);
        if (spilled)
            save(sorter, first);
    }
}

void sorter_visit(struct sorter *sorter, void (*visit)(void *context, void *item), void *context)
{
    each_run(sorter, visit, context);
}

void sorter_sort(struct sorter *sorter, GCompareFunc compare)
{
    size_t runs = (sorter->count + RUN_ITEMS - 1) / RUN_ITEMS;

    sorter->compare = compare;
    each_run(sorter, NULL, NULL);
    sorter->runs = g_new0(struct sorted_run, runs + 1);
    sorter->buffer_items = max_u64(RUN_ITEMS / max_u64(runs, 1), READ_ITEMS_MIN);
    if (sorter->buffer_items * runs > RUN_ITEMS)
        sorter->buffer =
            g_realloc_n(sorter->buffer, sorter->buffer_items * runs, sorter->item_bytes);
    sorter_rewind(sorter);
}

static void refill(struct sorter *sorter, struct sorted_run *run)
{
    size_t items = min_u64(run->last - run->next, sorter->buffer_items);

    if (sorter->count > RUN_ITEMS)
        load(sorter, run->buffer, run->next, items);
    run->next += items;
    run->at = run->buffer;
    run->end = run->buffer + items * sorter->item_bytes;
}

static void sift_down(struct sorter *sorter, size_t at)
{
    struct sorted_run *runs = sorter->runs, moved = runs[at];

    for (size_t child; (child = 2 * at + 1) < sorter->run_count; at = child) {
        if (child + 1 < sorter->run_count &&
            sorter->compare(runs[child + 1].at, runs[child].at) < 0)
            child++;
        if (sorter->compare(moved.at, runs[child].at) <= 0)
            break;
        runs[at] = runs[child];
    }
    runs[at] = moved;
}

void sorter_rewind(struct sorter *sorter)
{
    sorter->run_count = 0;
    sorter->began = false;
    for (uint64_t first = 0; first < sorter->count; first += RUN_ITEMS) {
        struct sorted_run *run = &sorter->runs[sorter->run_count];

        run->buffer =
            sorter->buffer + sorter->run_count++ * sorter->buffer_items * sorter->item_bytes;
        run->next = first;
        run->last = first + run_items(sorter, first);
        refill(sorter, run);
    }
    for (size_t at = sorter->run_count / 2; at-- && !sorter->error;)
        sift_down(sorter, at);
}

const void *sorter_next(struct sorter *sorter)
{
    struct sorted_run *run = sorter->runs;

    if (sorter->began && sorter->run_count && !sorter->error) {
        if ((run->at += sorter->item_bytes) == run->end)
            refill(sorter, run);
        if (run->at == run->end)
            *run = sorter->runs[--sorter->run_count];
        sift_down(sorter, 0);
    }
    sorter->began = true;
    return sorter->run_count && !sorter->error ? run->at : NULL;
}

void sorter_free(struct sorter *sorter)
{
    spill_close(&sorter->spill);
    g_free(sorter->buffer);
    g_free(sorter->runs);
    *sorter = (struct sorter){ .item_bytes = sorter->item_bytes, .error = sorter->error };
}
