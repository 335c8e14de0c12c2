#include "tx-engine/send.h"

#include <stdlib.h>

#include <rte_ethdev.h>

#include "common/shm/cpu_pin.h"
#include "common/shm/futex.h"
#include "common/shm/template_state.h"
#include "common/util/aligned.h"
#include "tx-engine/backlog.h"

#define RING_BATCHES 8U
#define REFUSAL_PATIENCE_NS (10 * NS_PER_MS)
#define IDLE_NS (10 * NS_PER_MS)

struct sender {
    struct stage *stage;
    bool spins;
    GThread *thread; /* NULL: the preparing thread sends too */
    atomic_bool closing;
    alignas(64) _Atomic uint32_t submitted; /* writer: prepare */
    alignas(64) _Atomic uint32_t sent;      /* writer: send */
    alignas(64) struct batch batches[RING_BATCHES];
    struct nic_backlog backlog;
};

static void send_burst(struct stage *stage, uint32_t port, struct rte_mbuf **frames, uint32_t count)
{
    uint16_t id = stage->control->ports[port].id, queue = (uint16_t)stage->lane;
    struct rte_mempool *pool = stage->control->ports[port].template_pools[queue];
    uint64_t deadline_ns = 0;

    if (stage->control->ports[port].has_descriptors)
        for (uint32_t i = 0; i < count; i++)
            template_set(frames[i], TEMPLATE_OFFERED);
    for (;;) {
        uint16_t taken = rte_eth_tx_burst(id, queue, frames, (uint16_t)count);

        template_pool_collect(pool, rte_lcore_id());
        slot_count(stage->slot, COUNTER_TX_CALLS, 1);
        frames += taken;
        count -= taken;
        if (likely(!count))
            return;
        if (taken || !deadline_ns)
            deadline_ns = monotonic_ns() + REFUSAL_PATIENCE_NS;
        else if (monotonic_ns() > deadline_ns || stage->control->links.down >> port & 1)
            break;
    }
    stage_count(stage, port,
                links_lack(&stage->control->links, port) ? COUNTER_TX_LINK_DROPS
                                                         : COUNTER_TX_REFUSED,
                count);
    while (count--)
        template_set(frames[count], TEMPLATE_FREE);
}

static void send_frames(struct stage *stage, struct batch *batch)
{
    if (rte_is_power_of_2(batch->port_mask)) {
        send_burst(stage, batch->ports[0], batch->frames, batch->frame_count);
        return;
    }
    struct rte_mbuf *frames[HOST_PORTS_MAX][BATCH_MAX];
    uint32_t counts[HOST_PORTS_MAX] = { 0 };

    for (size_t i = 0; i < batch->frame_count; i++)
        frames[batch->ports[i]][counts[batch->ports[i]]++] = batch->frames[i];
    for (uint32_t mask = batch->port_mask; mask; mask &= mask - 1)
        send_burst(stage, rte_bsf32(mask), frames[rte_bsf32(mask)], counts[rte_bsf32(mask)]);
}

/* Waits for the batch's release, and returns by how much its first packet is late. */
static uint64_t await_release(const struct control *control, const struct batch *batch)
{
    uint64_t now_ns;

    if (control->virtual_time)
        return 0;
    do
        now_ns = control_now_ns(control);
    while (now_ns < batch->release_ns);
    return batch->record_count ? excess_u64(now_ns, batch->records[0].time_ns) : 0;
}

/* The frames that have a record come in the records' order. An ARP answer has none. */
static void tap_batch(struct stage *stage, const struct batch *batch, uint64_t late_ns)
{
    const struct record *record = batch->records, *end = record + batch->record_count;

    for (uint32_t i = 0; i < batch->frame_count; i++) {
        const struct rte_mbuf *frame = batch->frames[i];
        struct roce_packet packet;

        while (record < end && record->flags & RECORD_DROPPED)
            record++;
        tap_frame(&stage->tap, batch->ports[i], frame,
                  record < end ? record->time_ns + late_ns : control_now_ns(stage->control));
        record +=
            record < end && roce_parse(rte_pktmbuf_mtod(frame, const uint8_t *), frame->data_len,
                                       frame->data_len, &packet) != ROCE_FOREIGN;
    }
}

/* Once a port has a frame, its template may be written again, so the copy comes first. */
static void send_tapped(struct stage *stage, struct batch *batch, uint64_t late_ns)
{
    tap_batch(stage, batch, late_ns);
    send_frames(stage, batch);
    tap_spill(&stage->tap);
}

static void add_lateness(struct record *records, size_t count, uint64_t late_ns)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        records[i].aux += late_ns;
}

static void send_batch(struct sender *sender, struct batch *batch)
{
    struct stage *stage = sender->stage;
    uint64_t late_ns = await_release(stage->control, batch);
    uint64_t queued_ns = backlog_add(&sender->backlog, stage->control, stage->lane, batch);
    uint32_t count = batch->record_count;

    if (unlikely(stage->tap.spool))
        send_tapped(stage, batch, late_ns);
    else
        send_frames(stage, batch);
    late_ns = max_u64(late_ns, queued_ns);
    if (late_ns)
        add_lateness(batch->records, count, late_ns);
    if (batch->drops)
        recorder_put(&stage->recorder, batch->records, count);
    else
        recorder_put_plain(&stage->recorder, batch->records, count, batch->recorded_bytes);
    slot_count(stage->slot, COUNTER_TX_FRAMES, count - batch->drops);
    slot_count(stage->slot, COUNTER_TX_BYTES, batch->recorded_bytes);
    slot_count(stage->slot, COUNTER_TX_FILLERS, batch->fillers);
}

/* A thread with a core to itself is never asleep, and needs no system call to wake it. */
static void publish(const struct sender *sender, _Atomic uint32_t *word, uint32_t value)
{
    if (sender->spins)
        atomic_store_explicit(word, value, memory_order_release);
    else
        futex_set(word, value);
}

static void await_change(const struct sender *sender, _Atomic uint32_t *word, uint32_t seen)
{
    if (sender->spins)
        rte_pause();
    else
        futex_wait(word, seen, IDLE_NS);
}

static void *send_loop(void *argument)
{
    struct sender *sender = argument;
    struct stage *stage = sender->stage;
    struct error ignored; /* the stage itself has shown that the cores exist */

    cpu_pin(stage->control, stage->slot->send_core, &ignored);
    for (uint32_t next = 0; !sender->closing;) {
        if (sender->submitted == next) { /* acquires the batch that publish() released */
            await_change(sender, &sender->submitted, next);
            continue;
        }
        send_batch(sender, &sender->batches[next % RING_BATCHES]);
        publish(sender, &sender->sent, ++next);
    }
    return NULL;
}

struct sender *sender_open(struct stage *stage)
{
    struct sender *sender = aligned_new_lines(sizeof(*sender));

    sender->stage = stage;
    sender->spins = stage->slot->send_core >= 0 && !stage->control->virtual_time;
    if (stage->control->tester.tx_threads > 1)
        sender->thread = g_thread_new("send", send_loop, sender);
    return sender;
}

void sender_close(struct sender *sender)
{
    if (sender->thread) {
        sender_settle(sender);
        sender->closing = true;
        g_thread_join(sender->thread);
    }
    free(sender);
}

struct batch *sender_reserve(struct sender *sender)
{
    if (sender->submitted - sender->sent == RING_BATCHES)
        return NULL;
    return &sender->batches[sender->submitted % RING_BATCHES];
}

void sender_submit(struct sender *sender)
{
    if (sender->thread)
        publish(sender, &sender->submitted, sender->submitted + 1);
    else
        send_batch(sender, &sender->batches[0]);
}

bool sender_is_idle(const struct sender *sender)
{
    return sender->sent == sender->submitted;
}

void sender_settle(struct sender *sender)
{
    for (uint32_t seen; (seen = sender->sent) != sender->submitted;)
        await_change(sender, &sender->sent, seen);
}
