/* Sorts more items than memory should hold, through a temporary file. */
#pragma once

#include <glib.h>

#include "analyzer/spool/spill.h"

/* Set `item_bytes`, and zero the rest. */
struct sorter {
    size_t item_bytes;
    uint64_t count;
    int error; /* the first negative errno; after one, nothing is added or returned */
    /* Private: */
    struct spill spill;
    uint8_t *buffer;
    GCompareFunc compare;
    struct sorted_run *runs; /* a heap, by their next items */
    size_t run_count, buffer_items;
    bool began;
};

void sorter_add(struct sorter *sorter, const void *item);

/* After the last is added, and before the sort: lets `visit` read and change each item. */
void sorter_visit(struct sorter *sorter, void (*visit)(void *context, void *item), void *context);

/* Ends with sorter_rewind(). */
void sorter_sort(struct sorter *sorter, GCompareFunc compare);
void sorter_rewind(struct sorter *sorter);

/* Valid until the next call. NULL after the last. */
const void *sorter_next(struct sorter *sorter);

/* Keeps `error`. */
void sorter_free(struct sorter *sorter);
