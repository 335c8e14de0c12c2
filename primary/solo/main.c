/* anytest-solo: the primary with every stage as a thread, for where hugepages cannot be had. */
#include <errno.h>
#include <pthread.h>

#include "logger/logger.h"
#include "primary/primary.h"
#include "rx-sink/rx.h"
#include "tx-engine/tx.h"
#include "tx-engine/verbs/verbs.h"

static struct lodger {
    pthread_t thread;
    const struct runtime *runtime;
    struct control *control;
    const struct slot *slot;
} lodgers[SLOTS_MAX];
static uint32_t lodger_count;

static void *lodge(void *argument)
{
    static const struct stage_ops *const stages[] = {
        [STAGE_TX] = &tx_stage,
        [STAGE_RX] = &rx_stage,
        [STAGE_VERBS] = &verbs_stage,
        [STAGE_LOGGER] = &logger_stage,
    };
    const struct lodger *lodger = argument;
    const struct slot *slot = lodger->slot;
    struct error err;

    pthread_setname_np(pthread_self(), slot->name);
    if (stage_run(stages[slot->kind], lodger->runtime, lodger->control, slot->lane, &err))
        fprintf(stderr, "anytest-solo: %s: %s\n", slot->name, err.text);
    return NULL;
}

static int start(const struct runtime *runtime, struct control *control, struct error *err)
{
    for (uint32_t i = 1; i < control->slot_count; i++) {
        struct lodger *lodger = &lodgers[lodger_count];

        *lodger =
            (struct lodger){ .runtime = runtime, .control = control, .slot = &control->slots[i] };
        int rc = pthread_create(&lodger->thread, NULL, lodge, lodger);

        if (rc)
            return error_set(err, -rc, "cannot start a thread for %s: %s", lodger->slot->name,
                             strerror(rc));
        lodger_count++;
    }
    return 0;
}

static void join(void)
{
    while (lodger_count)
        pthread_join(lodgers[--lodger_count].thread, NULL);
}

int main(int argc, char **argv)
{
    return primary_main(argc, argv, &(struct primary_lodgers){ start, join });
}
