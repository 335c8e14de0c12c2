#include "analyzer/capture/key_table.h"

#include <errno.h>
#include <stdlib.h>

#include "common/roce/bytes.h"
#include "common/util/random.h"

#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

int key_table_init(struct key_table *table, uint32_t capacity)
{
    *table = (struct key_table){
        .keys = calloc(capacity, sizeof(*table->keys)),
        .slots = calloc(capacity, 2 * sizeof(*table->slots)),
        .capacity = capacity,
    };
    return table->keys && table->slots ? 0 : -ENOMEM;
}

void key_table_free(struct key_table *table)
{
    free(table->keys);
    free(table->slots);
}

static uint64_t fold(const struct roce_ip *ip)
{
    return (load_be64(ip->bytes) * GOLDEN + load_be64(ip->bytes + 8)) * GOLDEN;
}

static uint32_t hash(const struct key *key)
{
    uint64_t qps = (uint64_t)key->src_qp << 32 | key->dest_qp;

    return (uint32_t)random_mix(fold(&key->src) * GOLDEN + fold(&key->dst) + qps);
}

/* The key's slot, or the empty one where it belongs. */
static uint32_t *slot_of(const struct key_table *table, const struct key *key)
{
    for (uint32_t at = hash(key);; at++) {
        uint32_t *slot = &table->slots[at & (2 * table->capacity - 1)];

        if (!*slot || memcmp(&table->keys[*slot - 1], key, sizeof(*key)) == 0)
            return slot;
    }
}

uint32_t key_table_find(const struct key_table *table, const struct key *key)
{
    uint32_t slot = *slot_of(table, key);

    return slot ? slot - 1 : KEY_NONE;
}

uint32_t key_table_add(struct key_table *table, const struct key *key)
{
    const struct key *latest = &table->keys[table->latest];

    /* Field by field, as they were stored: a wider load would wait for the stores to finish. */
    if (table->count && latest->dest_qp == key->dest_qp && latest->src_qp == key->src_qp &&
        roce_ip_equal(&latest->src, &key->src) && roce_ip_equal(&latest->dst, &key->dst))
        return table->latest;

    uint32_t *slot = slot_of(table, key);

    if (!*slot) {
        if (table->count == table->capacity)
            return KEY_NONE;
        table->keys[table->count++] = *key;
        *slot = table->count;
    }
    return table->latest = *slot - 1;
}
