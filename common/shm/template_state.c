#include "common/shm/template_state.h"

#include <rte_ring.h>
#include <rte_ring_peek.h>

#include "common/roce/wire.h"

#define BURST 64U

static void set_free(void *const *frames, size_t count)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        template_set(frames[i], TEMPLATE_FREE);
}

struct rte_mempool *template_pool_create(const char *name, struct rte_mbuf **frames, uint32_t count,
                                         bool has_driver, int socket)
{
    /* Only these flags give the ring a single consumer, without which it cannot be peeked at. */
    struct rte_mempool *pool = rte_mempool_create(
        name, count, sizeof(struct rte_mbuf) + RTE_PKTMBUF_HEADROOM + ROCE_FRAME_MAX,
        has_driver ? TEMPLATE_CACHE_FRAMES : 0, sizeof(struct rte_pktmbuf_pool_private),
        rte_pktmbuf_pool_init, NULL, rte_pktmbuf_init, NULL, socket,
        RTE_MEMPOOL_F_SP_PUT | RTE_MEMPOOL_F_SC_GET);

    if (!pool || rte_pktmbuf_alloc_bulk(pool, frames, count))
        return NULL;
    set_free((void *const *)frames, count);
    return pool;
}

/* A frame is marked before it is forgotten, so that a death in between loses none. */
void template_pool_collect(struct rte_mempool *pool, unsigned lcore)
{
    if (!pool)
        return;

    struct rte_mempool_cache *cache = rte_mempool_default_cache(pool, lcore);
    void *frames[BURST];

    if (cache) {
        set_free(cache->objs, cache->len);
        cache->len = 0;
    }
    for (unsigned count;
         (count = rte_ring_dequeue_burst_start(pool->pool_data, frames, BURST, NULL));) {
        set_free(frames, count);
        rte_ring_dequeue_finish(pool->pool_data, count);
    }
}
