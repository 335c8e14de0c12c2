#include "common/shm/recorder.h"

#include <glib.h>

#include <rte_ring.h>

#include "common/shm/stage.h"
#include "common/trace/binner.h"

/* Copies in place, because the ring's own enqueue would move a record four bytes at a time. */
static uint32_t enqueue(struct slot *slot, const struct record *records, uint32_t count)
{
    struct rte_ring_zc_data places;
    uint32_t taken =
        rte_ring_enqueue_zc_burst_elem_start(slot->records, sizeof(*records), count, &places, NULL);

    if (!taken)
        return 0;
    checksum_copy(&slot->checksum, places.ptr1, records, places.n1);
    if (places.n1 < taken)
        checksum_copy(&slot->checksum, places.ptr2, records + places.n1, taken - places.n1);
    rte_ring_enqueue_zc_elem_finish(slot->records, taken);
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

static void keep(void *context, const struct record *records, uint32_t count)
{
    struct recorder *recorder = context;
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

static void fold_or_keep(struct recorder *recorder, const struct record *records, uint32_t count)
{
    const struct control *control = recorder->stage->control;

    if (recorder->binner)
        binner_take(recorder->binner, records, count, control->trial.start_ns,
                    control->trial.stop_ns);
    else
        keep(recorder, records, count);
}

void recorder_put(struct recorder *recorder, const struct record *records, uint32_t count)
{
    struct peer_counts *by_peer = recorder->stage->slot->by_peer;

    if (by_peer)
        peers_count(&recorder->stage->control->peers, by_peer, records, count);
    fold_or_keep(recorder, records, count);
}

void recorder_put_plain(struct recorder *recorder, const struct record *records, uint32_t count,
                        uint64_t bytes)
{
    struct peer_counts *by_peer = recorder->stage->slot->by_peer;
    uint16_t row = recorder->stage->control->peers.sole_row;

    if (by_peer && row && count)
        peers_count_frames(by_peer, row, records->kind == RECORD_RECEIVED, count, bytes);
    else if (by_peer && count)
        peers_count_plain(&recorder->stage->control->peers, by_peer, records, count);
    fold_or_keep(recorder, records, count);
}

void recorder_begin(struct recorder *recorder)
{
    const struct control *control = recorder->stage->control;
    const struct plan *plan = &control->plan;
    enum stage_kind kind = recorder->stage->slot->kind;
    uint64_t resolution_ns = 0;

    recorder_close(recorder);
    recorder->stage->slot->checksum = (struct checksum){ 0 };
    if (!plan->bin_ns || (kind != STAGE_TX && kind != STAGE_RX))
        return;
    for (uint32_t port = 0; port < control->port_count; port++)
        resolution_ns = max_u64(resolution_ns, control_resolution_ns(control, port));
    recorder->binner = binner_open(&(struct binner_conf){
        .flow_count = plan->flow_count,
        .bin_ns = plan->bin_ns,
        .late_limit_ns = ps_to_ns(ether_wire_ps(plan->mtu_bytes, plan->link_bps)) + resolution_ns,
        .put = keep,
        .context = recorder,
    });
}

void recorder_close(struct recorder *recorder)
{
    g_clear_pointer(&recorder->binner, binner_close);
}

void recorder_flush(struct recorder *recorder)
{
    uint64_t deadline_ns = monotonic_ns() + NS_PER_S; /* the counter tells the same without it */

    if (recorder->binner)
        binner_flush(recorder->binner);
    while (!report_drops(recorder) && monotonic_ns() < deadline_ns)
        if (!stage_keep_waiting(recorder->stage))
            return;
}
