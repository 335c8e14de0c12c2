/* The model's clock, timers, memory and maps. Times are picoseconds. */
#pragma once

#include <glib.h>

#include "common/roce/address.h"
#include "common/util/base.h"
#include "common/util/random.h"
#include "primary/model/queue.h"

#define SIM_GRAIN_BYTES 64U
#define SIM_OBJECT_MAX 16384U

/*
 * Timers due at the same instant fire in order of rank, never in order of arming: input is armed
 * sooner or later depending on how time is cut into windows, and that must not show.
 */
struct sim_timer {
    void (*fire)(void *owner);
    void *owner;
    uint64_t rank;
    uint32_t place; /* in the heap, from 1; 0 when not armed */
};

struct sim_event {
    uint64_t time_ps;
    struct sim_timer *timer;
};

/* All zero is a fresh simulation. */
struct sim {
    uint64_t now_ps;
    struct sim_event *heap;
    uint32_t armed, heap_room, timers;
    bool firing; /* the heap's top has fired, and the next timer to be armed takes its place */
    struct queue chunks;
    size_t chunk_used;
    GSList *maps;
    struct queue_link *unused[SIM_OBJECT_MAX / SIM_GRAIN_BYTES + 1];
};

/* Frees every object and map at once. */
void sim_close(struct sim *sim);

/* For sim_alloc(): whole grains that were never used. */
void *sim_carve(struct sim *sim, size_t bytes);

/* Uninitialised memory, recycled by size: every packet takes some, and malloc() is slower. */
static inline void *sim_alloc(struct sim *sim, size_t bytes)
{
    size_t grains = (bytes + SIM_GRAIN_BYTES - 1) / SIM_GRAIN_BYTES;
    struct queue_link *object = sim->unused[grains];

    if (!object)
        return sim_carve(sim, grains * SIM_GRAIN_BYTES);
    sim->unused[grains] = object->next;
    return object;
}

static inline void sim_free(struct sim *sim, void *object, size_t bytes)
{
    struct queue_link **unused = &sim->unused[(bytes + SIM_GRAIN_BYTES - 1) / SIM_GRAIN_BYTES];

    ((struct queue_link *)object)->next = *unused;
    *unused = object;
}

/* From an address and a number to an object. No result may depend on the order of its entries. */
GHashTable *sim_map_new(struct sim *sim);

/* A table with GLib's direct keys, which lasts until sim_close(). */
GHashTable *sim_table_new(struct sim *sim);

/* Here and below, a NULL `ip` keys by the number alone. Returns NULL when absent. */
void *sim_map_find(GHashTable *map, const struct roce_ip *ip, uint32_t number);

/* Finds the object, or adds one of `bytes` zeros, which lasts until sim_close(). */
void *sim_map_obtain(struct sim *sim, GHashTable *map, const struct roce_ip *ip, uint32_t number,
                     size_t bytes);

void sim_timer_init(struct sim *sim, struct sim_timer *timer, void (*fire)(void *), void *owner);

/* Sets or moves the timer. A time that has passed means now. */
void sim_arm(struct sim *sim, struct sim_timer *timer, uint64_t time_ps);
void sim_cancel(struct sim *sim, struct sim_timer *timer);

/* Fires every timer due before `until_ps`, then sets the clock to it. */
void sim_run(struct sim *sim, uint64_t until_ps);

static inline bool sim_is_armed(const struct sim_timer *timer)
{
    return timer->place != 0;
}

/* Draws a new rank for a timer that is not armed, so that no sender wins every tie. */
static inline void sim_shuffle(struct sim_timer *timer, struct random *random)
{
    timer->rank = random_next(random) << 32 | (uint32_t)timer->rank;
}

static inline uint64_t sim_next_ps(const struct sim *sim)
{
    return sim->armed ? sim->heap[1].time_ps : TIME_NEVER;
}

/* Uniform in [0, most_ps]. */
static inline uint64_t sim_jitter_ps(struct random *random, uint64_t most_ps)
{
    return most_ps ? (uint64_t)(random_unit(random) * (double)(most_ps + 1)) : 0;
}
