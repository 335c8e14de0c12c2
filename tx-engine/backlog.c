#include "tx-engine/backlog.h"

#include <rte_ethdev.h>

#include "common/shm/stage.h"

#define LOOKS 8 /* the driver takes two completions at each, and a queue has up to 16 */

static bool holds_more_than(const struct shm_port *port, uint32_t lane, uint64_t frames)
{
    for (int look = 0; look < LOOKS; look++)
        if (rte_eth_tx_descriptor_status(port->id, (uint16_t)lane,
                                         (uint16_t)min_u64(frames, UINT16_MAX)) !=
            RTE_ETH_TX_DESC_FULL)
            return false;
    return true;
}

/* The last frames of a batch may have left and still be held, until later ones are confirmed. */
static uint64_t overdue_ns(struct backlog_queue *queue, const struct shm_port *port, uint32_t lane,
                           uint64_t now_ns)
{
    for (; queue->oldest != queue->next; queue->oldest++) {
        const struct backlog_mark *mark = &queue->marks[queue->oldest % BACKLOG_MARKS];
        uint64_t confirmed_ns = mark->due_ns + port->send_step_ns + PORT_COMPLETION_NS;

        if (now_ns <= confirmed_ns)
            break;
        if (holds_more_than(port, lane, queue->handed - mark->handed + port->completion_frames - 1))
            return now_ns - confirmed_ns;
    }
    return 0;
}

uint64_t backlog_add(struct nic_backlog *backlog, const struct control *control, uint32_t lane,
                     const struct batch *batch)
{
    uint64_t late_ns = 0;

    if (control->virtual_time)
        return control->model_host.overdue_ns[lane];
    for (uint32_t mask = batch->port_mask; mask; mask &= mask - 1) {
        uint32_t index = rte_bsf32(mask);
        struct backlog_queue *queue = &backlog->queues[index];

        if (!control->ports[index].completion_frames)
            continue;
        uint64_t now_ns = control_now_ns(control);
        /* Fillers and ARP answers have no record, but none is planned later than the lead. */
        uint64_t due_ns = batch->record_count && !batch->fillers
                              ? batch->records[batch->record_count - 1].time_ns
                              : now_ns + control->tester.lead_ns;

        late_ns = max_u64(late_ns, overdue_ns(queue, &control->ports[index], lane, now_ns));
        for (uint32_t i = 0; i < batch->frame_count; i++)
            queue->handed += batch->ports[i] == index;
        queue->oldest += queue->next - queue->oldest == BACKLOG_MARKS;
        queue->marks[queue->next++ % BACKLOG_MARKS] =
            (struct backlog_mark){ queue->handed, due_ns };
    }
    return late_ns;
}
