/* What we keep about the program's contexts, QPs, CQs and endpoints, by their addresses. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define OBJECT_BUCKET_BITS 12

/*
 * The first member of each kind. None is ever freed, so readers need no lock: it serves again when
 * the program's next object of that kind has the same address.
 */
struct object {
    struct object *next;
    const void *address;
};

/* One kind. All zero is empty. */
struct object_table {
    struct object *_Atomic buckets[1U << OBJECT_BUCKET_BITS];
};

static inline size_t object_bucket(const void *address)
{
    return (uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - OBJECT_BUCKET_BITS);
}

static inline void *object_find(struct object_table *table, const void *address)
{
    struct object *object = table->buckets[object_bucket(address)];

    while (object && object->address != address)
        object = object->next;
    return object;
}

/* The object at that address, zeroed if it is new. NULL without memory. */
void *object_provide(struct object_table *table, const void *address, size_t size);
