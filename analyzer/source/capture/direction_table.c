#include "analyzer/source/capture/direction_table.h"

#include <glib.h>

#include "common/util/base.h"

#define SLOTS_MIN 256U
#define SLOTS_PER_KEY 16U /* while there is room: a collision costs a mispredicted branch */

void direction_table_init(struct direction_table *table, uint32_t capacity)
{
    *table = (struct direction_table){
        .keys = g_new0(struct direction_key, capacity),
        .slots = g_new0(uint32_t, 2 * (size_t)capacity),
        .capacity = capacity,
        .slot_count = (uint32_t)min_u64(SLOTS_MIN, 2 * (uint64_t)capacity),
    };
}

void direction_table_free(struct direction_table *table)
{
    g_free(table->keys);
    g_free(table->slots);
}

static void double_slots(struct direction_table *table)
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
        double_slots(table);
    return table->count - 1;
}
