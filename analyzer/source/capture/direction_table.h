/*
 * Numbers keys in the order in which they first come, up to a fixed count. It is written by hand
 * and inline, because each frame of a capture that has no lookalike is looked up in it.
 */
#pragma once

#include <endian.h>

#include "common/roce/address.h"

#define KEY_NONE UINT32_MAX

/* Whatever a table does not tell apart is left zero. */
struct direction_key {
    struct roce_ip src, dst;
    uint32_t dest_qp, src_qp;
};

struct direction_table {
    struct direction_key *keys;
    uint32_t *slots; /* a key's number plus one; at most half are taken */
    uint32_t count, capacity;
    uint32_t slot_count; /* in use; it grows with the keys, so that few keys stay in the cache */
};

/* `capacity` is a power of two. Memory is touched only as keys come. */
void direction_table_init(struct direction_table *table, uint32_t capacity);
void direction_table_free(struct direction_table *table);

/* Read by halves, an address that was just parsed can stay in registers. */
static inline uint64_t ip_word(const struct roce_ip *ip, size_t half)
{
    uint64_t word;

    memcpy(&word, ip->bytes + half * sizeof(word), sizeof(word));
    return word;
}

/* Each word has its own odd factor, so that the products are computed side by side. */
static inline uint32_t key_hash(const struct direction_key *key)
{
    uint64_t sum = be64toh(ip_word(&key->src, 0)) * UINT64_C(0xd6e8feb86659fd93) +
                   be64toh(ip_word(&key->src, 1)) * UINT64_C(0xbf58476d1ce4e5b9) +
                   be64toh(ip_word(&key->dst, 0)) * UINT64_C(0xff51afd7ed558ccd) +
                   be64toh(ip_word(&key->dst, 1)) * UINT64_C(0x94d049bb133111eb) +
                   ((uint64_t)key->src_qp << 24 ^ key->dest_qp) * UINT64_C(0x9e3779b97f4a7c15);

    return (uint32_t)(sum >> 32);
}

static inline bool key_equal(const struct direction_key *a, const struct direction_key *b)
{
    return a->dest_qp == b->dest_qp && a->src_qp == b->src_qp &&
           !((ip_word(&a->src, 0) ^ ip_word(&b->src, 0)) |
             (ip_word(&a->src, 1) ^ ip_word(&b->src, 1)) |
             (ip_word(&a->dst, 0) ^ ip_word(&b->dst, 0)) |
             (ip_word(&a->dst, 1) ^ ip_word(&b->dst, 1)));
}

/* The key's slot, or the empty one where it belongs. */
static inline uint32_t *direction_table_slot(const struct direction_table *table,
                                             const struct direction_key *key)
{
    uint64_t slots = table->slot_count;

    for (uint64_t at = key_hash(key) * slots >> 32;; at = (at + 1) & (slots - 1))
        if (!table->slots[at] || key_equal(&table->keys[table->slots[at] - 1], key))
            return &table->slots[at];
}

/* The key's number, or KEY_NONE. */
static inline uint32_t direction_table_find(const struct direction_table *table,
                                            const struct direction_key *key)
{
    return *direction_table_slot(table, key) - 1;
}

/* The same, but adds the key if there is room. */
uint32_t direction_table_add(struct direction_table *table, const struct direction_key *key);
