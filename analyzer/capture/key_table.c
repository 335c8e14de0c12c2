#include "analyzer/capture/key_table.h"

#include <errno.h>
#include <stdlib.h>

#include "common/util/random.h"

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

static uint32_t hash(const struct key *key)
{
    uint64_t words[sizeof(*key) / sizeof(uint64_t)];
    uint64_t sum = 0;

    memcpy(words, key, sizeof(words));
    /* Mixed one by one, not in a chain, so that the multiplications overlap. */
    for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++)
        sum += random_mix(words[i] + (i << 40));
    return (uint32_t)sum;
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
    uint32_t *slot = slot_of(table, key);

    if (!*slot) {
        if (table->count == table->capacity)
            return KEY_NONE;
        table->keys[table->count++] = *key;
        *slot = table->count;
    }
    return *slot - 1;
}
