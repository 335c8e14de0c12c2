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

static inline bool precedes(const struct sim_event *a, const struct sim_event *b)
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

static void close_hole(struct sim *sim, uint32_t place)
{
    if (place < sim->armed--)
        settle(sim, place, sim->heap[sim->armed + 1]);
}

static void end_firing(struct sim *sim)
{
    if (sim->firing)
        close_hole(sim, 1);
    sim->firing = false;
}

void sim_arm(struct sim *sim, struct sim_timer *timer, uint64_t time_ps)
{
    if (sim_is_armed(timer)) {
        end_firing(sim);
    } else if (sim->firing) {
        sim->firing = false;
        timer->place = 1;
    } else {
        if (sim->armed + 1 >= sim->heap_room) {
            sim->heap_room = 2 * sim->heap_room + 256;
            sim->heap = g_renew(struct sim_event, sim->heap, sim->heap_room);
        }
        timer->place = ++sim->armed;
    }
    settle(sim, timer->place, (struct sim_event){ max_u64(time_ps, sim->now_ps), timer });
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
