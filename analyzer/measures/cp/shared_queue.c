/* Which QPs wait in the same queue as the busiest one. */
#include "analyzer/measures/cp/egress.h"

#define COMPARED_MIN 2U
#define SHARED_WITHIN 0.2 /* one queue delays packets alike, whoever sent them */
#define APART_BEYOND 0.4
#define CLEAR_BLURS 2.0 /* in a shallower queue, jitter could pass for overtaking */

static uint32_t count_packets(const struct transits *transits, struct queue_use *flows)
{
    uint32_t busiest = 0;

    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);
        struct queue_use *flow = &flows[packet.flow];

        flow->lost += packet.fate == TRANSIT_LOST;
        flow->marked += transit_marked(&packet);
        flow->overtaken += packet.overtaken;
        if (++flow->sent > flows[busiest].sent)
            busiest = packet.flow;
    }
    return busiest;
}

static void compare(const struct transits *transits, const struct egress *egress, uint32_t busiest,
                    struct queue_use *flows)
{
    struct transit latest = { .fate = TRANSIT_UNKNOWN };

    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);

        if (packet.fate != TRANSIT_ARRIVED)
            continue;
        if (packet.flow == busiest)
            latest = packet;
        if (latest.fate != TRANSIT_ARRIVED || packet.sent_ns < egress->from_ns ||
            packet.sent_ns > egress->until_ns || transit_dscp(&packet) != transit_dscp(&latest) ||
            latest.found_bytes < CLEAR_BLURS * egress->blur_bytes)
            continue;
        flows[packet.flow].compared++;
        flows[packet.flow].own_ns += (double)packet.wait_ns;
        flows[packet.flow].main_ns += (double)latest.wait_ns;
    }
}

struct queue_use *shared_queue_find(const struct transits *transits, const struct egress *egress,
                                    uint32_t *busiest)
{
    struct queue_use *flows = g_new0(struct queue_use, transits->flow_count + 1);

    *busiest = count_packets(transits, flows);
    if (egress->formed)
        compare(transits, egress, *busiest, flows);
    for (struct queue_use *flow = flows; flow < flows + transits->flow_count; flow++) {
        double apart = fabs(flow->own_ns - flow->main_ns) / fmax(flow->own_ns, flow->main_ns);

        if (flow->compared >= COMPARED_MIN && apart <= SHARED_WITHIN)
            flow->queue = QUEUE_SHARED;
        else if (flow->compared >= COMPARED_MIN && apart >= APART_BEYOND)
            flow->queue = QUEUE_APART;
    }
    return flows;
}
