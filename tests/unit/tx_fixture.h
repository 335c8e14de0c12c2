/* A lane's templates and ring of events for tx. They lie in plain memory, so no EAL is needed. */
#pragma once

#include <rte_ring.h>

#include "common/shm/lane_event.h"
#include "common/shm/stage.h"
#include "common/shm/template_state.h"
#include "tests/unit/plan_support.h"

#define RING_ENTRIES 2

/* Gives lane 0 an empty ring of events, and returns its templates, all free. */
static inline struct rte_mbuf **reset_lane(struct control *control)
{
    static struct rte_mbuf *templates[TX_TEMPLATES];
    static struct {
        struct rte_mbuf mbuf;
        uint8_t buffer[RTE_PKTMBUF_HEADROOM + ROCE_FRAME_MAX];
    } pool[TX_TEMPLATES];
    static struct {
        struct rte_ring ring;
        struct lane_event entries[RING_ENTRIES];
    } events;

    for (uint32_t i = 0; i < TX_TEMPLATES; i++) {
        templates[i] = &pool[i].mbuf;
        templates[i]->buf_addr = pool[i].buffer;
        template_set(templates[i], TEMPLATE_FREE);
    }
    assert_int_equal(rte_ring_init(&events.ring, "events", RING_ENTRIES, RING_F_SC_DEQ), 0);
    control->events[0] = &events.ring;
    return templates;
}
