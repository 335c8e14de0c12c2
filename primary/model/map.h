/* A hash table from an address and a number to an object. It only grows. */
#pragma once

#include "common/roce/address.h"
#include "primary/model/sim.h"

struct map_entry;

/* All zero is empty. */
struct sim_map {
    struct map_entry *entries;
    uint32_t room, count;
};

/* Here and below, a NULL `ip` keys by the number alone. Returns NULL when absent. */
void *sim_map_find(const struct sim_map *map, const struct roce_ip *ip, uint32_t number);

/* Finds the object, or adds one of `bytes` zeros. NULL sets out_of_memory. */
void *sim_map_obtain(struct sim *sim, struct sim_map *map, const struct roce_ip *ip,
                     uint32_t number, size_t bytes);

/* The object in slot `index` (below `room`), or NULL. */
void *sim_map_at(const struct sim_map *map, uint32_t index);

/* Empties the table. The objects last until sim_close(). */
void sim_map_clear(struct sim_map *map);

uint64_t sim_map_hash(const struct roce_ip *ip, uint64_t number);
