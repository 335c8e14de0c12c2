/*
 * Whether each sender NIC stops when its switch pauses it. Only the switch can pause it, so it
 * sends against one other NIC: with more, each would be paused for longer, and the answer be less
 * clear.
 */
#include <glib.h>

#include "common/config/nics.h"
#include "primary/orchestrator/search/diagnosis.h"

#define LOSSLESS_KEY "cp.lossless"
/* Each starts at the link's rate, so that no controller slows them all in time. */
#define QPS 256U
#define MESSAGE_MIN_BYTES 1024.0
#define PACKETS_MAX 4e5   /* of one NIC */
#define JUDGED_GROWTH 3.0 /* over the load that first drew a pause */
#define SLOWEST_SHARE 0.1 /* of the link, at which the trial is still long enough */

struct incast {
    uint32_t sender, partner, receiver;
};

/* The partner is a neighbour if it can be, so that a crowd lies around both. */
static bool choose_incast(const struct testbed *testbed, struct incast *incast)
{
    uint32_t senders = nics_count(testbed, ROLE_RP), own = incast->sender;

    for (uint32_t receiver = 0; receiver < nics_count(testbed, ROLE_NP); receiver++) {
        for (uint32_t step = 1; step < senders; step++) {
            uint32_t partner = own + step < senders ? own + step : senders - 1 - step;

            *incast = (struct incast){ own, partner, receiver };
            if (!search_same_nic(testbed, own, receiver) &&
                !search_same_nic(testbed, partner, receiver))
                return true;
        }
    }
    return false;
}

/* One long message a QP stalls at any loss. Many of one packet show how long the NIC was busy. */
static const struct search_result *run_incast(struct search *search, struct incast incast,
                                              double bytes, bool judged)
{
    double bps = search->top_bps;
    double packet_bytes = search->testbed.link.mtu_bytes;
    double for_ns = fmax(2 * bytes * 8e9 / (SLOWEST_SHARE * bps), fmax(search->shortest_ns, 2e6));
    struct scenario *scenario =
        search_open(search, "e2e/heeds-pause", fmin(for_ns, search->longest_ns));
    struct flow_conf *flows[] = { search_flow(search, "tested"), search_flow(search, "partner") };

    for (size_t i = 0; i < ARRAY_SIZE(flows); i++) {
        flows[i]->first_sender = i ? incast.partner : incast.sender;
        flows[i]->first_receiver = incast.receiver;
        flows[i]->qps = QPS;
        flows[i]->message_bytes = (uint32_t)(judged ? packet_bytes : bytes / QPS);
        flows[i]->depth = judged ? (uint32_t)ceil(bytes / QPS / packet_bytes) : 1;
        flows[i]->messages = flows[i]->depth;
        if (bps < search->link_bps)
            flows[i]->rate = whole_bps(bps);
    }
    scenario->fills_buffer = false; /* the caller has seen to that */
    scenario_set_measures(scenario, judged ? "heeds_pause" : "lossless");
    return search_run(search,
                      judged ? "rp: does %s stop when paused, with %.0f KB"
                             : "rp: is %s paused, with %.0f KB",
                      nics_name_of(&search->testbed, ROLE_RP, incast.sender).text, bytes / 1000);
}

/* 1 if some trial so far was paused, 0 if one lost packets instead, and -1 if none tells. */
static int is_lossless(const struct search *search, size_t from)
{
    int lossless = -1;

    for (size_t step = from; step < search->step_count; step++) {
        const struct measurement *m =
            measurement_known(search->steps[step].result->last->measurements, LOSSLESS_KEY);

        lossless = m ? MAX(lossless, m->value.number != 0) : lossless;
    }
    return lossless;
}

/* Doubles the load until the sender is paused. Returns 0 if it never is. */
static double find_pausing_bytes(struct search *search, struct incast incast, double most_bytes)
{
    double bytes =
        fmax(4 * search->link_bps * search->round_trip_ns / 8e9, QPS * MESSAGE_MIN_BYTES);
    size_t from = search->step_count;

    for (; bytes <= most_bytes && run_incast(search, incast, bytes, false)->ran; bytes *= 2)
        if (is_lossless(search, from) >= 0)
            return is_lossless(search, from) ? bytes : 0;
    return 0;
}

void search_pause_response(struct search *search, struct device_range senders)
{
    const struct testbed *testbed = &search->testbed;
    uint64_t limit_ns = testbed->limits.pause_ns;
    /* Each of the two is paused for as long as the other sends. */
    double most_bytes = fmin(PACKETS_MAX * testbed->link.mtu_bytes,
                             limit_ns ? 0.9 * (double)limit_ns * search->link_bps / 8e9 : INFINITY);
    int lossless = is_lossless(search, 0);
    double bytes = 0;

    if (!search_wants(search, RP_HEEDS_PAUSE) || !search_all_answered(search) || !lossless ||
        (lossless < 0 && !testbed->limits.fill_buffer))
        return;
    search->tags = (struct trial_tags){ .size = search->rough ? SIZE_FULL : SIZE_UNSTATED };
    for (uint32_t sender = senders.first; sender < senders.end; sender++) {
        struct incast incast = { .sender = sender };
        bool receives = false;

        if (!choose_incast(testbed, &incast))
            continue;
        for (uint32_t i = 0; i < nics_count(testbed, ROLE_RP); i++)
            receives |= search_same_nic(testbed, i, incast.receiver);
        search->scale = (struct scale){ .senders = search->rough && !receives
                                                       ? search_full_senders(search, ROLE_E2E)
                                                       : 0 };
        bytes = bytes > 0 ? bytes : find_pausing_bytes(search, incast, most_bytes / JUDGED_GROWTH);
        if (bytes == 0)
            return;
        if (!search_measured(run_incast(search, incast, JUDGED_GROWTH * bytes, true),
                             RP_HEEDS_PAUSE) &&
            JUDGED_GROWTH * bytes < most_bytes)
            run_incast(search, incast, fmin(2 * JUDGED_GROWTH * bytes, most_bytes), true);
    }
}
