#include "common/shm/recorder.h"

#include <rte_ring_elem.h>

#include "common/shm/stage.h"

static uint32_t enqueue(struct slot *slot, const struct record *records, uint32_t count)
{
    uint32_t taken =
        rte_ring_sp_enqueue_burst_elem(slot->records, records, sizeof(*records), count, NULL);

    slot_count(slot, COUNTER_RECORDS, taken);
    return taken;
}

static bool report_drops(struct recorder *recorder)
{
    struct record gap = {
        .time_ns = recorder->first_drop_ns,
        .aux = recorder->unreported_drops,
        .flow = FLOW_NONE,
        .kind = RECORD_GAP,
        .opcode = GAP_RING_FULL,
    };

    if (recorder->unreported_drops && enqueue(recorder->stage->slot, &gap, 1))
        recorder->unreported_drops = 0;
    return !recorder->unreported_drops;
}

void recorder_put(struct recorder *recorder, const struct record *records, uint32_t count)
{
    struct stage *stage = recorder->stage;
    uint32_t done = 0;

    if (!recorder->unreported_drops || report_drops(recorder))
        done = enqueue(stage->slot, records, count);
    while (done < count && stage->control->virtual_time && stage_keep_waiting(stage))
        done += enqueue(stage->slot, records + done, count - done);
    if (done == count)
        return;
    if (!recorder->unreported_drops)
        recorder->first_drop_ns = records[done].time_ns;
    recorder->unreported_drops += count - done;
    slot_count(stage->slot, COUNTER_RECORD_DROPS, count - done);
}

void recorder_flush(struct recorder *recorder)
{
    uint64_t deadline_ns = monotonic_ns() + NS_PER_S; /* the counter tells the same without it */

    while (!report_drops(recorder) && monotonic_ns() < deadline_ns)
        if (!stage_keep_waiting(recorder->stage))
            return;
}
