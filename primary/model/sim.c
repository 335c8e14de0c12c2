#include "primary/model/sim.h"

#include <stdlib.h>

#define CHUNK_BYTES (1U << 20)

void sim_close(struct sim *sim)
{
    void *chunk;

    while ((chunk = queue_pop(&sim->chunks)))
        free(chunk);
    free(sim->heap);
    *sim = (struct sim){ 0 };
}

static size_t grains_of(size_t bytes)
{
    return (bytes + SIM_GRAIN_BYTES - 1) / SIM_GRAIN_BYTES;
}

static void *carve(struct sim *sim, size_t bytes)
{
    if (!sim->chunks.head || sim->chunk_used + bytes > CHUNK_BYTES) {
        struct queue_link *chunk = aligned_alloc(SIM_GRAIN_BYTES, CHUNK_BYTES);

        if (!chunk) {
            sim->out_of_memory = true;
            return NULL;
        }
        queue_push(&sim->chunks, chunk);
        sim->chunk_used = SIM_GRAIN_BYTES;
    }
    sim->chunk_used += bytes;
    return (char *)sim->chunks.tail + sim->chunk_used - bytes;
}

void *sim_alloc(struct sim *sim, size_t bytes)
{
    size_t grains = grains_of(bytes);
    struct queue_link *object = sim->unused[grains];

    if (!object)
        return carve(sim, grains * SIM_GRAIN_BYTES);
    sim->unused[grains] = object->next;
    return object;
}

void sim_free(struct sim *sim, void *object, size_t bytes)
{
    struct queue_link *link = object;

    link->next = sim->unused[grains_of(bytes)];
    sim->unused[grains_of(bytes)] = link;
}

void sim_timer_init(struct sim *sim, struct sim_timer *timer, void (*fire)(void *), void *owner)
{
    *timer = (struct sim_timer){ .fire = fire, .owner = owner, .rank = sim->timers++ };
}

static bool precedes(const struct sim_event *a, const struct sim_event *b)
{
    return a->time_ps != b->time_ps ? a->time_ps < b->time_ps : a->timer->rank < b->timer->rank;
}

static void put(struct sim *sim, uint32_t place, struct sim_event event)
{
    sim->heap[place] = event;
    event.timer->place = place;
}

/* Fills the hole at `place`, moving it up or down until the event fits. */
static void settle(struct sim *sim, uint32_t place, struct sim_event event)
{
    const struct sim_event *heap = sim->heap;

    for (; place > 1 && precedes(&event, &heap[place / 2]); place /= 2)
        put(sim, place, heap[place / 2]);
    for (uint32_t child = 2 * place; child <= sim->armed; place = child, child *= 2) {
        if (child < sim->armed && precedes(&heap[child + 1], &heap[child]))
            child++;
        if (!precedes(&heap[child], &event))
            break;
        put(sim, place, heap[child]);
    }
    put(sim, place, event);
}

static bool grow_heap(struct sim *sim)
{
    uint32_t room = sim->heap_room ? 2 * sim->heap_room : 256;
    struct sim_event *heap = reallocarray(sim->heap, room, sizeof(*heap));

    if (!heap) {
        sim->out_of_memory = true;
        return false;
    }
    sim->heap = heap;
    sim->heap_room = room;
    return true;
}

void sim_arm(struct sim *sim, struct sim_timer *timer, uint64_t time_ps)
{
    if (!sim_is_armed(timer)) {
        if (sim->armed + 1 >= sim->heap_room && !grow_heap(sim))
            return;
        timer->place = ++sim->armed;
    }
    settle(sim, timer->place, (struct sim_event){ max_u64(time_ps, sim->now_ps), timer });
}

void sim_cancel(struct sim *sim, struct sim_timer *timer)
{
    uint32_t place = timer->place;

    if (!place)
        return;
    timer->place = 0;
    if (place < sim->armed--)
        settle(sim, place, sim->heap[sim->armed + 1]);
}

void sim_run(struct sim *sim, uint64_t until_ps)
{
    while (sim_next_ps(sim) < until_ps) {
        struct sim_event event = sim->heap[1];

        sim->now_ps = event.time_ps;
        sim_cancel(sim, event.timer);
        event.timer->fire(event.timer->owner);
    }
    sim->now_ps = max_u64(sim->now_ps, until_ps);
}
