/* anytest-solo: the primary with every stage as a thread, for where hugepages cannot be had. */
#include <glib.h>

#include "logger/logger.h"
#include "primary/primary.h"
#include "rx-sink/rx.h"
#include "tx-engine/tx.h"
#include "tx-engine/verbs/verbs.h"

static const struct stages *all;
static GThread *threads[SLOTS_MAX];

static void *run_stage(void *argument)
{
    static const struct stage_ops *const stages[] = {
        [STAGE_TX] = &tx_stage,
        [STAGE_RX] = &rx_stage,
        [STAGE_VERBS] = &verbs_stage,
        [STAGE_LOGGER] = &logger_stage,
    };
    const struct slot *slot = argument;
    struct error err;

    if (stage_run(stages[slot->kind], all->runtime, all->control, slot->lane, &err))
        fprintf(stderr, "anytest-solo: %s: %s\n", slot->name, err.text);
    return NULL;
}

static void start(const struct stages *stages)
{
    struct slot *slots = stages->control->slots;

    all = stages;
    for (uint32_t i = 1; i < stages->control->slot_count; i++)
        threads[i] = g_thread_new(slots[i].name, run_stage, &slots[i]);
}

static void join(void)
{
    for (uint32_t i = SLOTS_MAX; i--;)
        if (threads[i])
            g_thread_join(threads[i]);
}

int main(int argc, char **argv)
{
    return primary_main(argc, argv, &(struct solo_threads){ start, join });
}
