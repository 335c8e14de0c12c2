/* Takes the logger's place in a pipeline, and frees every record's slot without writing it. */
#include <rte_ring.h>

#include "common/shm/stage.h"

static int discard(struct stage *stage)
{
    uint32_t total = 0;

    for (uint32_t i = 0; i < stage->control->slot_count; i++) {
        struct rte_ring *ring = stage->control->slots[i].records;
        struct rte_ring_zc_data unused;

        if (!ring)
            continue;

        uint32_t count = rte_ring_dequeue_zc_burst_elem_start(
            ring, sizeof(struct record), rte_ring_get_capacity(ring), &unused, NULL);

        rte_ring_dequeue_zc_elem_finish(ring, count);
        total += count;
    }
    slot_count(stage->slot, COUNTER_RECORDS, total);
    return (int)total;
}

static int discard_attach(struct stage *stage, struct error *err)
{
    (void)stage;
    (void)err;
    return 0;
}

static int discard_enter(struct stage *stage, enum phase phase, struct error *err)
{
    (void)err;
    if (phase == PHASE_FLUSH)
        discard(stage);
    return 0;
}

/* Reports no work, so that it naps and takes records in large lots, as the logger does. */
static int discard_poll(struct stage *stage, struct window window, struct error *err)
{
    (void)err;
    if (discard(stage) || stage->phase == PHASE_RUN)
        stage->wake_ns = window.now_ns + NS_PER_MS / 2;
    return 0;
}

static void discard_detach(struct stage *stage)
{
    (void)stage;
}

int main(int argc, char **argv)
{
    static const struct stage_ops ops = {
        .name = "logger",
        .kind = STAGE_LOGGER,
        .off_clock = true,
        .attach = discard_attach,
        .enter = discard_enter,
        .poll = discard_poll,
        .detach = discard_detach,
    };

    return stage_main(&ops, argc, argv);
}
