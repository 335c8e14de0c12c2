/*
 * A TX queue's pinned frames. Each keeps the trial's payload at a fixed offset; headers are written
 * backwards from there. One is free again once the port has released it.
 */
#pragma once

#include <rte_mbuf.h>

#include "common/config/pipeline_memory.h"
#include "common/shm/control.h"
#include "common/shm/template_state.h"

#define TEMPLATE_PAYLOAD_OFFSET ROCE_HEADERS_MAX

struct templates {
    struct rte_mbuf **frames;
    const uint8_t *pattern; /* the payload, with room for a tail after the largest */
    uint32_t next, count;   /* the latter is a power of two */
    bool in_turn; /* the port frees old frames only as new ones come, so none may be skipped */
    /* The payload length for which each one's tail (stamp, pad, ICRC) is laid out; see below. */
    uint16_t tails[TX_TEMPLATES << NIC_RING_SHIFT_MAX];
};

#define TEMPLATE_TAIL_BYTES 16U
#define TEMPLATE_PATTERN_BYTES (ROCE_MTU_MAX + TEMPLATE_TAIL_BYTES)

static inline uint16_t templates_tail(uint32_t payload_bytes, bool stamped)
{
    return (uint16_t)(payload_bytes << 1 | stamped);
}

/* Takes over the queue's templates, of which a NIC may still hold the last that were sent. */
void templates_open(struct templates *templates, const struct shm_port *port, uint32_t lane);

/*
 * Moves on to free ones if the next is busy. Frames that the port refused leave holes in the order,
 * so the turn can come round to one that its queue still holds.
 */
void templates_pass_held(struct templates *templates);

void templates_fill(struct templates *templates, const uint8_t *pattern, uint32_t mtu_bytes);

/* Puts the payload back where the old tail lay, and zeroes the new one's pad. */
void templates_move_tail(struct templates *templates, uint32_t index, uint16_t tail);

/* Lays the next `count`, which lie in one piece, out for that tail, as far as they are free. */
static __rte_always_inline void templates_fit_tails(struct templates *templates, uint32_t count,
                                                    uint16_t tail)
{
    const uint16_t *tails = &templates->tails[templates->next];
    uint16_t unlike = 0;

    for (size_t i = 0; i < count; i++)
        unlike |= tails[i] ^ tail;
    for (uint32_t i = templates->next; unlike && i < templates->next + count; i++)
        if (templates->tails[i] != tail && template_is_free(templates->frames[i]))
            templates_move_tail(templates, i, tail);
}

static inline struct rte_mbuf *templates_head(const struct templates *templates)
{
    return templates->frames[templates->next];
}

static inline bool templates_ready(const struct templates *templates)
{
    return template_is_free(templates_head(templates));
}

/* Once the port has released the latest, starts again with the first ones, which are cached. */
static inline void templates_rewind(struct templates *templates)
{
    if (!templates->in_turn && templates->next &&
        template_is_free(templates->frames[templates->next - 1]) &&
        template_is_free(templates->frames[0]))
        templates->next = 0;
}

/*
 * Its buf_addr, without the load: the pool has no private area. Where speculative store bypass is
 * off, every later load would wait for that one.
 */
static inline uint8_t *template_buffer(struct rte_mbuf *frame)
{
    return (uint8_t *)(frame + 1);
}

/* The next template's payload, fit to end in that tail. */
static inline uint8_t *templates_payload(struct templates *templates, uint16_t tail)
{
    if (unlikely(templates->tails[templates->next] != tail))
        templates_move_tail(templates, templates->next, tail);
    return template_buffer(templates_head(templates)) + TEMPLATE_PAYLOAD_OFFSET;
}

/* The fields of an mbuf that make it a frame. Neighbours go in one store each. */
struct seal {
    uint32_t head;    /* data_off, refcnt */
    uint64_t lengths; /* pkt_len, data_len, and the template's state */
};

static inline struct seal seal_of(uint32_t offset, uint32_t frame_bytes)
{
    RTE_BUILD_BUG_ON(RTE_BYTE_ORDER != RTE_LITTLE_ENDIAN);
    RTE_BUILD_BUG_ON(offsetof(struct rte_mbuf, refcnt) != offsetof(struct rte_mbuf, data_off) + 2);
    RTE_BUILD_BUG_ON(offsetof(struct rte_mbuf, vlan_tci) != offsetof(struct rte_mbuf, pkt_len) + 6);
    return (struct seal){ offset | 1U << 16, frame_bytes | (uint64_t)frame_bytes << 32 };
}

/* Makes a template busy until a port releases it. None holds it now, so no store need be atomic. */
static inline void template_seal(struct rte_mbuf *frame, struct seal seal)
{
    memcpy((char *)frame + offsetof(struct rte_mbuf, data_off), &seal.head, sizeof(seal.head));
    memcpy((char *)frame + offsetof(struct rte_mbuf, pkt_len), &seal.lengths, sizeof(seal.lengths));
}

/* Hands out the next template as the frame that lies at `offset`. */
static inline struct rte_mbuf *templates_take(struct templates *templates, uint32_t offset,
                                              uint32_t frame_bytes)
{
    struct rte_mbuf *frame = templates_head(templates);

    templates->next = (templates->next + 1) & (templates->count - 1);
    template_seal(frame, seal_of(offset, frame_bytes));
    return frame;
}
