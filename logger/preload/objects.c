#include "logger/preload/objects.h"

#include <stdlib.h>

void *object_provide(struct object_table *table, const void *address, size_t size)
{
    struct object *_Atomic *bucket = &table->buckets[object_bucket(address)];
    struct object *fresh = NULL;

    for (;;) {
        struct object *first = *bucket, *known = object_find(table, address);

        if (known) {
            free(fresh);
            return known;
        }
        if (!fresh && !(fresh = calloc(1, size)))
            return NULL;
        *fresh = (struct object){ first, address };
        if (atomic_compare_exchange_strong(bucket, &first, fresh))
            return fresh;
    }
}
