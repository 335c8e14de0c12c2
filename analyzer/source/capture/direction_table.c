#include "analyzer/source/capture/direction_table.h"

#include <errno.h>
#include <stdlib.h>

#include "common/util/base.h"

#define SLOTS_MIN 256U
#define SLOTS_PER_KEY 16U /* while there is room: a collision costs a mispredicted branch */

int direction_table_init(struct direction_table *table, uint32_t capacity)
{
    *table = (struct direction_table){
        .keys = calloc(capacity, sizeof(*table->keys)),
        .slots = calloc(capacity, 2 * sizeof(*table->slots)),
        .capacity = capacity,
        .slot_count = (uint32_t)min_u64(SLOTS_MIN, 2 * (uint64_t)capacity),
    };
    return table->keys && table->slots ? 0 : -ENOMEM;
}

void direction_table_free(struct direction_table *table)
{
    free(table->keys);
    free(table->slots);
}

static void spread_out(struct direction_table *table)
{
    memset(table->slots, 0, table->slot_count * sizeof(*table->slots));
    table->slot_count *= 2;
    for (uint32_t i = 0; i < table->count; i++)
        *direction_table_slot(table, &table->keys[i]) = i + 1;
}

uint32_t direction_table_add(struct direction_table *table, const struct direction_key *key)
{
    uint32_t *slot = direction_table_slot(table, key);

    if (*slot || table->count == table->capacity)
        return *slot - 1;
    table->keys[table->count++] = *key;
    *slot = table->count;
    if (table->count > table->slot_count / SLOTS_PER_KEY && table->slot_count <= table->capacity)
        spread_out(table);
    return table->count - 1;
}
