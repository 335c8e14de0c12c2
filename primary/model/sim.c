#include "primary/model/sim.h"

#include "common/roce/bytes.h"
#include "common/util/aligned.h"

#define CHUNK_BYTES (1U << 20)

void sim_close(struct sim *sim)
{
    void *chunk;

    while ((chunk = queue_pop(&sim->chunks)))
        free(chunk);
    g_free(sim->heap);
    g_slist_free_full(sim->maps, (GDestroyNotify)g_hash_table_destroy);
    *sim = (struct sim){ 0 };
}

void *sim_carve(struct sim *sim, size_t bytes)
{
    if (!sim->chunks.head || sim->chunk_used + bytes > CHUNK_BYTES) {
        queue_push(&sim->chunks, aligned_new(SIM_GRAIN_BYTES, CHUNK_BYTES));
        sim->chunk_used = SIM_GRAIN_BYTES;
    }
    sim->chunk_used += bytes;
    return (char *)sim->chunks.tail + sim->chunk_used - bytes;
}

struct map_key {
    struct roce_ip ip;
    uint32_t number;
};

static struct map_key key_of(const struct roce_ip *ip, uint32_t number)
{
    return (struct map_key){ ip ? *ip : (struct roce_ip){ { 0 } }, number };
}

/* A testbed's addresses differ in their last bytes. */
static guint hash_key(const void *pointer)
{
    const struct map_key *key = pointer;

    return key->number + 31 * load_be32(key->ip.bytes + 12);
}

static gboolean keys_equal(const void *a, const void *b)
{
    return !memcmp(a, b, sizeof(struct map_key));
}

GHashTable *sim_map_new(struct sim *sim)
{
    sim->maps = g_slist_prepend(sim->maps, g_hash_table_new(hash_key, keys_equal));
    return sim->maps->data;
}

GHashTable *sim_table_new(struct sim *sim)
{
    sim->maps = g_slist_prepend(sim->maps, g_hash_table_new(NULL, NULL));
    return sim->maps->data;
}

void *sim_map_find(GHashTable *map, const struct roce_ip *ip, uint32_t number)
{
    struct map_key key = key_of(ip, number);

    return g_hash_table_lookup(map, &key);
}

void *sim_map_obtain(struct sim *sim, GHashTable *map, const struct roce_ip *ip, uint32_t number,
                     size_t bytes)
{
    void *object = sim_map_find(map, ip, number);

    if (!object) {
        struct map_key *key = sim_alloc(sim, sizeof(*key));

        *key = key_of(ip, number);
        object = memset(sim_alloc(sim, bytes), 0, bytes);
        g_hash_table_insert(map, key, object);
    }
    return object;
}

void sim_timer_init(struct sim *sim, struct sim_timer *timer, void (*fire)(void *), void *owner)
{
    *timer = (struct sim_timer){ .fire = fire, .owner = owner, .rank = sim->timers++ };
}

/* Traffic repeats itself, so these branches are foreseen, and beat a comparison that has none. */
static inline bool precedes(const struct sim_event *a, const struct sim_event *b)
{
    return a->time_ps != b->time_ps ? a->time_ps < b->time_ps : a->timer->rank < b->timer->rank;
}

static inline void put(struct sim_event *heap, size_t place, const struct sim_event *event)
{
    struct sim_timer *timer = event->timer;

    heap[place] = (struct sim_event){ event->time_ps, timer };
    timer->place = (uint32_t)place;
}

/* These move a hole until the event fits it, and return where that is. */

static inline size_t rise(struct sim_event *heap, size_t place, const struct sim_event *event)
{
    for (; place > 1 && precedes(event, &heap[place / 2]); place /= 2)
        put(heap, place, &heap[place / 2]);
    return place;
}

static inline size_t sink(struct sim *sim, size_t place, const struct sim_event *event)
{
    struct sim_event *heap = sim->heap;
    size_t last = sim->armed;

    for (size_t child = 2 * place; child <= last; place = child, child *= 2) {
        if (child < last && precedes(&heap[child + 1], &heap[child]))
            child++;
        if (!precedes(&heap[child], event))
            break;
        put(heap, place, &heap[child]);
    }
    return place;
}

static void settle(struct sim *sim, size_t place, const struct sim_event *event)
{
    put(sim->heap, sink(sim, rise(sim->heap, place, event), event), event);
}

static void close_hole(struct sim *sim, uint32_t place)
{
    if (place < sim->armed--)
        settle(sim, place, &sim->heap[sim->armed + 1]);
}

static void end_firing(struct sim *sim)
{
    if (sim->firing)
        close_hole(sim, 1);
    sim->firing = false;
}

__attribute__((noinline)) static void arm_anywhere(struct sim *sim, struct sim_timer *timer,
                                                   uint64_t time_ps)
{
    struct sim_event event = { time_ps, timer };

    if (sim_is_armed(timer)) {
        end_firing(sim);
        settle(sim, timer->place, &event);
        return;
    }
    if (sim->armed + 1 >= sim->heap_room) {
        sim->heap_room = 2 * sim->heap_room + 256;
        sim->heap = g_renew(struct sim_event, sim->heap, sim->heap_room);
    }
    put(sim->heap, rise(sim->heap, ++sim->armed, &event), &event);
}

void sim_arm(struct sim *sim, struct sim_timer *timer, uint64_t time_ps)
{
    struct sim_event event = { max_u64(time_ps, sim->now_ps), timer };

    if (sim_is_armed(timer) || !sim->firing) {
        arm_anywhere(sim, timer, event.time_ps);
        return;
    }
    sim->firing = false;
    put(sim->heap, sink(sim, 1, &event), &event);
}

void sim_cancel(struct sim *sim, struct sim_timer *timer)
{
    if (!sim_is_armed(timer))
        return;
    end_firing(sim);
    close_hole(sim, timer->place);
    timer->place = 0;
}

void sim_run(struct sim *sim, uint64_t until_ps)
{
    while (sim_next_ps(sim) < until_ps) {
        struct sim_event event = sim->heap[1];

        sim->now_ps = event.time_ps;
        event.timer->place = 0;
        sim->firing = true;
        event.timer->fire(event.timer->owner);
        end_firing(sim);
    }
    sim->now_ps = max_u64(sim->now_ps, until_ps);
}
