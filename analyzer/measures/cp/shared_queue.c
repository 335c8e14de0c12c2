/*
 * Which QPs wait in the same queue as the busiest one. Packets that leave one queue side by side
 * have waited alike, so each is held against the busiest QP's latest. That needs no common clock,
 * and a late timestamp delays both.
 */
#include "analyzer/measures/cp/egress.h"

#define CALM_PACKETS 48U /* every load begins with at least so many that meet no queue */
#define CALM_NOISES 1.25
#define CLEAR_NOISES 1.75 /* in a shallower queue, jitter could pass for overtaking */
#define NEARBY_ARRIVALS 32U
#define COMPARED_MIN 2U
#define SHARED_WITHIN 0.2
#define APART_BEYOND 0.4

static void count_packets(const struct transits *transits, struct egress *egress)
{
    for (size_t i = 0; i < transits->flow_count; i++)
        egress->flows[i].floor_ns = INT64_MAX;
    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);
        struct queue_use *flow = &egress->flows[packet.flow];

        flow->sent++;
        flow->bytes += packet.wire_bytes;
        flow->lost += packet.fate == TRANSIT_LOST;
        flow->marked += transit_marked(&packet);
        flow->overtaken += packet.overtaken;
        if (packet.fate == TRANSIT_ARRIVED && packet.wait_ns < flow->floor_ns)
            flow->floor_ns = packet.wait_ns;
        if (packet.fate == TRANSIT_ARRIVED && packet.wait_ns > flow->peak_ns)
            flow->peak_ns = packet.wait_ns;
        if (flow->bytes > egress->flows[egress->busiest].bytes)
            egress->busiest = packet.flow;
    }
}

/* A tenth of the first packets may have met a stall; the rest are taken to spread evenly. */
static void find_noise(const struct transits *transits, struct egress *egress)
{
    const struct queue_use *busiest = &egress->flows[egress->busiest];
    double waits[CALM_PACKETS];
    size_t count = 0;

    for (size_t i = 0; i < transits->sent.count && count < CALM_PACKETS; i++) {
        struct transit packet = transits_sent(transits, i);

        if (packet.flow == egress->busiest && packet.fate == TRANSIT_ARRIVED)
            waits[count++] = (double)(packet.wait_ns - busiest->floor_ns);
    }
    egress->peak_wait_ns = count ? (double)(busiest->peak_ns - busiest->floor_ns) : 0;
    sort_doubles(waits, count);
    egress->noise_ns = count ? waits[count * 9 / 10] / 0.9 : 0;
}

static void compare(const struct transits *transits, double frame_ns, struct egress *egress)
{
    double calm_ns = CALM_NOISES * egress->noise_ns + frame_ns, latest_ns = egress->noise_ns / 2;
    double loaded_ns =
        fmax(CLEAR_NOISES * egress->noise_ns + 4 * frame_ns, egress->peak_wait_ns / 4);
    size_t latest = 0;

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit packet = transits_arrived(transits, i);
        struct queue_use *flow = &egress->flows[packet.flow];

        if (packet.flow == egress->busiest) {
            latest = i;
            latest_ns = (double)(packet.wait_ns - flow->floor_ns);
        }
        if (latest_ns <= calm_ns && flow->calm < CALM_PACKETS && !flow->compared) {
            flow->calm++;
            flow->calm_ns += (double)packet.wait_ns - latest_ns;
        } else if (latest_ns >= loaded_ns && i - latest <= NEARBY_ARRIVALS) {
            flow->compared++;
            flow->own_ns += (double)packet.wait_ns;
            flow->main_ns += latest_ns;
        }
    }
}

/* A QP that never met an empty queue is taken to have the busiest one's path. */
static void classify(struct queue_use *flow, int64_t busiest_floor_ns)
{
    if (!flow->calm && busiest_floor_ns < flow->floor_ns)
        flow->floor_ns = busiest_floor_ns;
    flow->own_ns -= (double)flow->compared *
                    (flow->calm ? flow->calm_ns / (double)flow->calm : (double)flow->floor_ns);

    double apart = fabs(flow->own_ns - flow->main_ns) / fmax(flow->own_ns, flow->main_ns);

    if (flow->compared >= COMPARED_MIN && apart <= SHARED_WITHIN)
        flow->queue = QUEUE_SHARED;
    else if (flow->compared >= COMPARED_MIN && apart >= APART_BEYOND)
        flow->queue = QUEUE_APART;
}

static bool end_at_one_port(const struct plan_flow *a, const struct plan_flow *b)
{
    return a->end[SIDE_RESPONDER].host == b->end[SIDE_RESPONDER].host &&
           a->end[SIDE_RESPONDER].device == b->end[SIDE_RESPONDER].device;
}

void shared_queue_find(struct transits *transits, const struct source_trial *trial,
                       struct egress *egress)
{
    struct queue_use *flows = egress->flows = TRIAL_ARRAY(struct queue_use, transits->flow_count);
    unsigned queues[SCENARIO_SENDERS_MAX] = { 0 }; /* a bit for each that a sender's QPs are in */
    unsigned both = 1U << QUEUE_SHARED | 1U << QUEUE_APART;

    count_packets(transits, egress);
    if (!transits->arrivals.count)
        return;
    find_noise(transits, egress);
    compare(transits, transits->frame_bytes * 8e9 / (double)trial->plan->link_bps, egress);
    for (uint32_t i = 0; i < transits->flow_count; i++) {
        unsigned *seen = &queues[sender_of(trial, i)];

        classify(&flows[i], flows[egress->busiest].floor_ns);
        flows[i].elsewhere = flows[i].other_port =
            !end_at_one_port(&trial->plan->flows[i], &trial->plan->flows[egress->busiest]);
        flows[i].unrelated = flows[i].elsewhere || judged_conf(trial, i)->dscp !=
                                                       judged_conf(trial, egress->busiest)->dscp;
        if (flows[i].unrelated)
            flows[i].queue = QUEUE_APART;
        else
            *seen |= 1U << flows[i].queue;
        egress->several_paths |= (*seen & both) == both;
    }
    for (size_t i = 0; egress->several_paths && i < transits->flow_count; i++)
        flows[i].elsewhere = flows[i].queue != QUEUE_SHARED;
    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);

        if (packet.fate == TRANSIT_ARRIVED && flows[packet.flow].floor_ns)
            transits_edit(transits, i)->wait_ns -= flows[packet.flow].floor_ns;
    }
}
