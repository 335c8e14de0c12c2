/*
 * Timestamps err late, and by more when packets come close together. So a depth is not read from
 * them: it is what the times of sending and the egress's rate make it, and the timestamps only
 * correct that where they rule it out.
 */
#include "analyzer/measures/cp/egress.h"

#define STANDING_FRAMES 8U /* a shallower queue may be chance */
#define STANDING_NOISES 1.25
#define FORMED_NOISES 2.0
#define LATE_NOISES 1.5         /* a timestamp that is later than this shows a real delay */
#define UNSEEN_NOISE (1.0 / 16) /* of the noise may be the sender's, which moves the queue too */
#define FASTER 1.002
#define RUSH_FRAMES 32.0
#define SPRAYED_SHARE 0.001
#define SPRAYED_PACKETS_MIN 4.0
#define SPRAYED_PACKETS_SURE 40.0
#define NEAR_PEAK 0.9
#define STAGES 24U /* of a busy period, each twice as far into it as the last */
#define STAGE_PACKETS_MIN 64U
#define PLAIN_SENDERS_MAX 3U

/* Moves a packet's departure and its entry. */
static inline void retime(struct transits *transits, size_t nth, int64_t left_ns, int64_t entry_ns)
{
    struct transit_arrival *arrival = transits_edit_arrival(transits, nth);

    arrival->time_ns = left_ns;
    transits_edit(transits, arrival->packet)->wait_ns = left_ns - entry_ns;
}

/*
 * No packet can follow another faster than the rate allows, so those that follow bound its
 * departure. Nor can it have entered after one that it left before: of its own QP, or with
 * `across_qps` of its queue. Returns by how much that moved the entries of the busiest QP.
 */
static double bound_by_later_packets(struct transits *transits, const struct egress *egress,
                                     double byte_ns, bool across_qps)
{
    int64_t *entries = TRIAL_ARRAY(int64_t, transits->flow_count + 1);
    double latest_ns = INFINITY;
    double most_ns = fmax(egress->noise_ns, RUSH_FRAMES * transits->frame_bytes * byte_ns);
    struct running moves = { 0 };

    for (size_t i = 0; i <= transits->flow_count; i++)
        entries[i] = INT64_MAX;
    for (size_t i = transits->arrivals.count; i--;) {
        struct transit_arrival arrival = transits_arrival(transits, i);
        struct transit packet = transits_sent(transits, arrival.packet);
        bool pooled = across_qps && egress_queues(egress, packet.flow);
        int64_t *entry_ns = &entries[pooled ? transits->flow_count : packet.flow];
        int64_t own_ns = arrival.time_ns - packet.wait_ns;

        if (egress->flows[packet.flow].elsewhere)
            continue;
        *entry_ns = own_ns < *entry_ns ? own_ns : *entry_ns;
        if (packet.flow == egress->busiest && (double)packet.wait_ns >= egress->peak_wait_ns / 4)
            running_add(&moves, (double)(own_ns - *entry_ns));
        latest_ns = max_double(min_double(latest_ns, (double)arrival.time_ns),
                               max_double((double)arrival.time_ns - most_ns, (double)*entry_ns));
        retime(transits, i, (int64_t)ceil(latest_ns), *entry_ns);
        latest_ns -= packet.wire_bytes * byte_ns / FASTER;
    }
    return moves.mean;
}

/* How far the timestamps' mean lateness moves through a busy period. It should not at all. */
static double lateness_range_ns(const struct running stages[STAGES])
{
    double low = INFINITY, high = -INFINITY;

    for (size_t i = 0; i < STAGES; i++) {
        if (stages[i].count < STAGE_PACKETS_MIN)
            continue;
        low = fmin(low, stages[i].mean);
        high = fmax(high, stages[i].mean);
    }
    return fmax(high - low, 0);
}

/* Each packet leaves when it has come and the egress is free. Returns the error of those times. */
static double serve(struct transits *transits, const struct egress *egress, double byte_ns,
                    double entry_bias_ns)
{
    double frame_ns = transits->frame_bytes * byte_ns, free_ns = -INFINITY, busy_from_ns = 0;
    double late_ns = LATE_NOISES * egress->noise_ns + 2 * frame_ns;
    struct running stages[STAGES] = { 0 };

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit_arrival arrival = transits_arrival(transits, i);
        struct transit packet = transits_sent(transits, arrival.packet);
        const struct queue_use *flow = &egress->flows[packet.flow];
        double seen_ns = (double)arrival.time_ns, entry_ns = seen_ns - (double)packet.wait_ns;
        /* Its order has not corrected the entry of a packet from another queue. */
        double doubt_ns =
            egress_queues(egress, packet.flow) ? 0 : egress->noise_ns / (double)(flow->calm + 1);
        double start_ns = min_double(
            max_double(max_double(free_ns, entry_ns - doubt_ns), seen_ns - late_ns), seen_ns);

        if (flow->elsewhere)
            continue;
        busy_from_ns = entry_ns >= free_ns ? start_ns : busy_from_ns;
        if (start_ns - busy_from_ns > late_ns)
            running_add(
                &stages[min_u64((uint64_t)ilogb((start_ns - busy_from_ns) / late_ns), STAGES - 1)],
                seen_ns - start_ns);
        free_ns = start_ns + packet.wire_bytes * byte_ns;
        retime(transits, i, round_to_i64(start_ns),
               round_to_i64(min_double(entry_ns + entry_bias_ns, start_ns)));
    }
    return lateness_range_ns(stages);
}

static uint32_t queued_bytes(const struct egress *egress, const struct transit *packet)
{
    return egress_queues(egress, packet->flow) ? packet->wire_bytes : 0;
}

/* A packet found those that left after it came, and left behind those that came before it left. */
static void count_depths(struct transits *transits, struct egress *egress)
{
    size_t count = transits->arrivals.count, gone = 0, come = 0;
    uint64_t gone_bytes = 0, own_bytes = 0, come_bytes = 0; /* before each of those places */

    for (size_t i = 0; i < count; i++) {
        struct transit_arrival arrival = transits_arrival(transits, i);
        struct transit packet = transits_sent(transits, arrival.packet), other;

        if (!egress_queues(egress, packet.flow))
            continue;
        for (; gone < i &&
               transits_arrival(transits, gone).time_ns <= arrival.time_ns - packet.wait_ns;
             gone++) {
            other = transits_arrived(transits, gone);
            gone_bytes += queued_bytes(egress, &other);
        }
        for (; come < count; come++) {
            other = transits_arrived(transits, come);
            if (come > i && egress_queues(egress, other.flow) &&
                transits_arrival(transits, come).time_ns - other.wait_ns >= arrival.time_ns)
                break;
            come_bytes += queued_bytes(egress, &other);
        }

        struct transit *own = transits_edit(transits, arrival.packet);

        own->found_bytes = (uint32_t)min_u64(own_bytes - gone_bytes, UINT32_MAX);
        own_bytes += own->wire_bytes;
        own->left_bytes = (uint32_t)min_u64(come_bytes - own_bytes, UINT32_MAX);
        egress->peak_bytes = (uint32_t)max_u64(egress->peak_bytes, own->found_bytes);
    }
}

/* Also gives a lost packet the depth that its sender's last one made. */
static void find_overload(struct transits *transits, const struct source_trial *trial,
                          struct egress *egress)
{
    uint64_t standing_bytes =
        max_u64(STANDING_FRAMES * transits->frame_bytes, egress->peak_bytes / 4);
    uint32_t made_bytes[SCENARIO_SENDERS_MAX] = { 0 };

    egress->from_ns = INT64_MAX;
    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);
        uint32_t *made = &made_bytes[sender_of(trial, packet.flow)];

        if (!egress_queues(egress, packet.flow))
            continue;
        if (packet.fate == TRANSIT_ARRIVED)
            *made = packet.found_bytes + packet.wire_bytes;
        else
            transits_edit(transits, i)->found_bytes = packet.found_bytes = *made;
        if (packet.found_bytes >= standing_bytes && packet.sent_ns < egress->from_ns)
            egress->from_ns = packet.sent_ns;
        if (packet.found_bytes >= NEAR_PEAK * egress->peak_bytes)
            egress->until_ns = packet.sent_ns;
    }
}

/* A load may hide their number, or show a divisor of it. An earlier trial may have shown it all. */
static unsigned count_queues(const struct transits *transits, const struct egress *egress,
                             const struct result *result)
{
    const struct plan *plan = result->trial->plan;
    uint32_t senders = 0;
    const struct measurement *paths = result_latest_known(result, EGRESS_PATHS_TOPIC.key);
    unsigned own = egress_count_queues(transits, egress);
    unsigned earlier = paths ? (unsigned)paths->value.number : 0;

    /* One queue is only the absence of a period, and many senders' own disorder can hide that. */
    for (uint32_t g = 0; g < plan->group_count; g++)
        senders += plan->groups[g].conf.crowd ? 0 : plan->groups[g].conf.senders;
    own = own == 1 && senders > PLAIN_SENDERS_MAX ? 0 : own;
    return result->trial->searched && earlier && (!own || earlier % own == 0) ? earlier : own;
}

static struct egress trace(struct transits *transits, struct result *result)
{
    const struct source_trial *trial = result->trial;
    struct egress egress = { .queues = 1, .closed_loop = transits->closed_loop };
    double byte_ns = 8e9 / (double)trial->plan->link_bps, moved_ns, error_ns;

    shared_queue_find(transits, trial, &egress);
    if (!transits->arrivals.count)
        return egress;

    const struct queue_use *busiest = &egress.flows[egress.busiest];
    double frames_ns = STANDING_FRAMES * transits->frame_bytes * byte_ns;
    double standing_ns =
        fmax(STANDING_NOISES * egress.noise_ns + frames_ns, egress.peak_wait_ns / 16);

    egress.sprayed = (double)busiest->overtaken >=
                     fmax(SPRAYED_PACKETS_MIN,
                          fmin(SPRAYED_SHARE * (double)busiest->sent, SPRAYED_PACKETS_SURE));
    egress.formed = !egress.closed_loop &&
                    egress.peak_wait_ns > FORMED_NOISES * egress.noise_ns + frames_ns &&
                    egress_find_rate(transits, standing_ns, &egress);
    byte_ns = egress.formed ? 8e9 / egress.rate_bps.value : byte_ns;
    if (egress.formed && egress.sprayed)
        egress.queues = count_queues(transits, &egress, result);
    /* A paused sender's packets enter later than they were sent. */
    moved_ns = bound_by_later_packets(transits, &egress, byte_ns,
                                      !(result->current->broken & INVARIANT_NO_PAUSE));
    moved_ns = egress.sprayed ? moved_ns : 0;
    error_ns = serve(transits, &egress, byte_ns, moved_ns);
    count_depths(transits, &egress);
    find_overload(transits, trial, &egress);
    egress.formed &= egress.peak_bytes >= STANDING_FRAMES * transits->frame_bytes;
    error_ns += (egress.formed ? UNSEEN_NOISE : LATE_NOISES) * egress.noise_ns + moved_ns / 4;
    egress.depth_error_bytes = transits->frame_bytes * fmax(egress.queues, 1) / 2 +
                               (error_ns + (double)trial->resolution_ns) / byte_ns;
    egress.blur_bytes =
        transits->frame_bytes * (fmax(egress.queues, 1) - 1) + (error_ns + moved_ns) / byte_ns;
    return egress;
}

struct egress egress_trace(struct transits *transits, struct result *result)
{
    transits_settle(transits, result->trial, result);
    if (!transits->egress) {
        transits->egress = TRIAL_ARRAY(struct egress, 1);
        *transits->egress = trace(transits, result);
    }
    if (transits->closed_loop)
        result_undecided(result, TRANSITS_CLOSED_LOOP);
    return *transits->egress;
}
