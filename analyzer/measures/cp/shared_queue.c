#include "analyzer/measures/cp/shared_queue.h"

#include <math.h>
#include <stdlib.h>

#define COMPARED_MIN 2U
#define SHARED_WITHIN 0.2 /* one queue delays packets alike, whoever sent them */
#define APART_BEYOND 0.4
#define CLEAR_BLURS 2.0 /* in a shallower queue, jitter could pass for overtaking */

static uint32_t count_packets(const struct passages *passages, struct companion *flows)
{
    uint32_t busiest = 0;

    for (size_t i = 0; i < passages->sent.count; i++) {
        struct passage packet = passages_sent(passages, i);
        struct companion *flow = &flows[packet.flow];

        flow->lost += packet.fate == PASSAGE_LOST;
        flow->marked += passage_marked(&packet);
        flow->overtaken += packet.overtaken;
        if (++flow->sent > flows[busiest].sent)
            busiest = packet.flow;
    }
    return busiest;
}

static void compare(const struct passages *passages, const struct egress *egress, uint32_t busiest,
                    struct companion *flows)
{
    struct passage latest = { .fate = PASSAGE_UNKNOWN };

    for (size_t i = 0; i < passages->sent.count; i++) {
        struct passage packet = passages_sent(passages, i);

        if (packet.fate != PASSAGE_ARRIVED)
            continue;
        if (packet.flow == busiest)
            latest = packet;
        if (latest.fate != PASSAGE_ARRIVED || packet.sent_ns < egress->from_ns ||
            packet.sent_ns > egress->until_ns || passage_dscp(&packet) != passage_dscp(&latest) ||
            latest.found_bytes < CLEAR_BLURS * egress->blur_bytes)
            continue;
        flows[packet.flow].compared++;
        flows[packet.flow].own_ns += (double)packet.wait_ns;
        flows[packet.flow].main_ns += (double)latest.wait_ns;
    }
}

struct companion *company_find(const struct passages *passages, const struct egress *egress,
                               uint32_t *busiest)
{
    struct companion *flows = calloc(passages->flow_count + 1, sizeof(*flows));

    if (!flows)
        return NULL;
    *busiest = count_packets(passages, flows);
    if (egress->formed)
        compare(passages, egress, *busiest, flows);
    for (struct companion *flow = flows; flow < flows + passages->flow_count; flow++) {
        double apart = fabs(flow->own_ns - flow->main_ns) / fmax(flow->own_ns, flow->main_ns);

        if (flow->compared >= COMPARED_MIN && apart <= SHARED_WITHIN)
            flow->company = COMPANY_SHARED;
        else if (flow->compared >= COMPARED_MIN && apart >= APART_BEYOND)
            flow->company = COMPANY_APART;
    }
    return flows;
}
