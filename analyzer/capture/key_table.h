/* Numbers keys in the order in which they first come, up to a fixed count. */
#pragma once

#include "common/roce/address.h"

#define KEY_NONE UINT32_MAX

/* Whatever a table does not tell apart is left zero. */
struct key {
    struct roce_ip src, dst;
    uint32_t dest_qp, src_qp;
};

struct key_table {
    struct key *keys;
    uint32_t *slots; /* a key's number plus one; at most half are taken */
    uint32_t count, capacity;
    uint32_t latest; /* the number last added or asked for: frames come in runs */
};

/* `capacity` is a power of two. Memory is touched only as keys come. Returns 0 or -ENOMEM. */
int key_table_init(struct key_table *table, uint32_t capacity);
void key_table_free(struct key_table *table);

/* The key's number, or KEY_NONE. */
uint32_t key_table_find(const struct key_table *table, const struct key *key);

/* The same, but adds the key if there is room. */
uint32_t key_table_add(struct key_table *table, const struct key *key);
