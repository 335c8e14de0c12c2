/*
 * Who has a template, one of the pinned frames that tx sends from.
 *
 * A driver frees a sent template into its pool like any mbuf. Nobody allocates from that pool:
 * whoever called the driver takes the frames out again and marks them free. Sending them with a
 * second reference would spare that, but costs a locked instruction for each.
 */
#pragma once

#include <rte_mbuf.h>

/* It lies in vlan_tci, which no driver reads without an offload flag. */
enum template_state {
    TEMPLATE_PREPARED, /* 0, so that sealing a frame sets it */
    TEMPLATE_OFFERED,  /* to a NIC's driver, which may hold it even after tx has died */
    TEMPLATE_FREE,
};

#define TEMPLATE_CACHE_FRAMES 512U /* for each core, in the pool of a port that has a driver */

/* Acquires what template_set() released. */
static inline enum template_state template_state(const struct rte_mbuf *frame)
{
    return __atomic_load_n(&frame->vlan_tci, __ATOMIC_ACQUIRE);
}

static inline bool template_is_free(const struct rte_mbuf *frame)
{
    return template_state(frame) == TEMPLATE_FREE;
}

static inline void template_set(struct rte_mbuf *frame, enum template_state state)
{
    __atomic_store_n(&frame->vlan_tci, (uint16_t)state, __ATOMIC_RELEASE);
}

/* The pool is empty, and each of `frames` free. NULL if memory is short. */
struct rte_mempool *template_pool_create(const char *name, struct rte_mbuf **frames, uint32_t count,
                                         bool has_driver, int socket);

/* Marks those that the driver has freed on that core, or on a plain thread. Takes a NULL pool. */
void template_pool_collect(struct rte_mempool *pool, unsigned lcore);
