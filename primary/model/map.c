#include "primary/model/map.h"

#include <stdlib.h>

struct map_entry {
    struct roce_ip ip;
    uint32_t number;
    void *object; /* NULL: the slot is free */
};

static const struct roce_ip no_ip;

uint64_t sim_map_hash(const struct roce_ip *ip, uint64_t number)
{
    uint64_t halves[2];

    memcpy(halves, ip, sizeof(halves));
    return random_mix(random_mix(halves[0] ^ number) ^ halves[1]);
}

/* The key's slot, or the free one where it belongs. */
static struct map_entry *probe(const struct sim_map *map, const struct roce_ip *ip, uint32_t number)
{
    for (uint64_t index = sim_map_hash(ip, number);; index++) {
        struct map_entry *entry = &map->entries[index & (map->room - 1)];

        if (!entry->object || (entry->number == number && roce_ip_equal(&entry->ip, ip)))
            return entry;
    }
}

void *sim_map_find(const struct sim_map *map, const struct roce_ip *ip, uint32_t number)
{
    return map->room ? probe(map, ip ? ip : &no_ip, number)->object : NULL;
}

static bool grow(struct sim_map *map)
{
    struct sim_map grown = { .room = map->room ? 2 * map->room : 16, .count = map->count };

    grown.entries = calloc(grown.room, sizeof(*grown.entries));
    if (!grown.entries)
        return false;
    for (uint32_t i = 0; i < map->room; i++) {
        const struct map_entry *entry = &map->entries[i];

        if (entry->object)
            *probe(&grown, &entry->ip, entry->number) = *entry;
    }
    free(map->entries);
    *map = grown;
    return true;
}

void *sim_map_obtain(struct sim *sim, struct sim_map *map, const struct roce_ip *ip,
                     uint32_t number, size_t bytes)
{
    void *object = sim_map_find(map, ip, number);

    if (object)
        return object;
    if (2 * map->count >= map->room && !grow(map)) {
        sim->out_of_memory = true;
        return NULL;
    }
    object = sim_alloc(sim, bytes);
    if (!object)
        return NULL;
    ip = ip ? ip : &no_ip;
    *probe(map, ip, number) = (struct map_entry){ *ip, number, memset(object, 0, bytes) };
    map->count++;
    return object;
}

void *sim_map_at(const struct sim_map *map, uint32_t index)
{
    return map->entries[index].object;
}

void sim_map_clear(struct sim_map *map)
{
    free(map->entries);
    *map = (struct sim_map){ 0 };
}
