/*
 * Takes tx's place in a pipeline. On SIGUSR1 it keeps its record ring full until the logger has
 * committed FLOOD_ROWS, and prints how many those were and the nanoseconds that they took.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include <rte_ring.h>

#include "common/shm/stage.h"
#include "tests/tools/numbered_record.h"

#define FLOOD_ROWS (UINT64_C(1) << 24)

static volatile sig_atomic_t asked;
static uint64_t rows, start_ns;

static void ask(int signal)
{
    (void)signal;
    asked = 1;
}

/* The slots are filled once, so that making records costs the logger's memory bus nothing. */
static int flood_attach(struct stage *stage, struct error *err)
{
    struct record *slots = (struct record *)(stage->slot->records + 1);

    (void)err;
    for (uint32_t i = 0; i < rte_ring_get_size(stage->slot->records); i++)
        slots[i] = numbered_record(i);
    signal(SIGUSR1, ask);
    return 0;
}

static int flood_enter(struct stage *stage, enum phase phase, struct error *err)
{
    (void)stage;
    (void)phase;
    (void)err;
    return 0;
}

static int flood_poll(struct stage *stage, struct window window, struct error *err)
{
    struct rte_ring *ring = stage->slot->records;
    struct rte_ring_zc_data unused;

    (void)window;
    (void)err;
    if (!asked)
        return 0;
    if (!rows)
        start_ns = monotonic_ns();
    uint32_t count = rte_ring_enqueue_zc_burst_elem_start(
        ring, sizeof(struct record), (uint32_t)(FLOOD_ROWS - rows), &unused, NULL);

    rte_ring_enqueue_zc_elem_finish(ring, count);
    rows += count;
    if (rows == FLOOD_ROWS && rte_ring_empty(ring)) {
        printf("%" PRIu64 " %" PRIu64 "\n", rows, monotonic_ns() - start_ns);
        fflush(stdout);
        rows = 0;
        asked = 0;
    }
    return 1;
}

static void flood_detach(struct stage *stage)
{
    (void)stage;
}

int main(int argc, char **argv)
{
    static const struct stage_ops ops = {
        .name = "tx",
        .kind = STAGE_TX,
        .attach = flood_attach,
        .enter = flood_enter,
        .poll = flood_poll,
        .detach = flood_detach,
    };

    return stage_main(&ops, argc, argv);
}
