/*
 * The round trip of a light load, and how much it varies. Each QP has one request under way. Of
 * several NICs, the longest round trip and the most noise count.
 */
#include "analyzer/measures/path/gate.h"
#include "analyzer/stats/samples.h"
#include "common/roce/psn.h"

#define NOISE_SHARE 0.98 /* of the delays lie within the noise */
#define MESSAGES_KEPT 256U

/*
 * By message: when it left or was posted, when it or a NIC's ACK of it came, and its round trip.
 * 0: not yet.
 */
struct timed_qp {
    uint64_t left_ns[MESSAGES_KEPT], came_ns[MESSAGES_KEPT], trip_ns[MESSAGES_KEPT];
};

struct round_trips {
    struct timed_qp *qps;
    size_t qp_count;
    struct samples times, delays; /* of one NIC */
};

static int trips_begin(void *state, const struct source_trial *trial)
{
    struct round_trips *trips = state;

    trips->qp_count = min_u64(trial->flow_count, SAMPLES_MAX / SAMPLES_MIN);
    trips->qps = TRIAL_ARRAY(struct timed_qp, trips->qp_count);
    return 0;
}

static void take_record(struct round_trips *trips, const struct source_trial *trial,
                        const struct record *r)
{
    struct timed_qp *qp = &trips->qps[r->flow];
    uint32_t message = r->kind == RECORD_VERBS
                           ? r->psn
                           : (uint32_t)psn_diff(r->psn, trial->flows[r->flow].first_psn);

    if (message >= MESSAGES_KEPT)
        return;
    if (r->kind == RECORD_VERBS) {
        if (r->opcode == VERBS_POSTED)
            qp->left_ns[message] = r->time_ns;
        else if (r->opcode == VERBS_COMPLETED && !r->syndrome)
            qp->trip_ns[message] = r->aux;
    } else if (r->kind == RECORD_SENT) {
        if (record_is_data(r))
            qp->left_ns[message] = judged_time_ns(trial, r);
    } else if (r->opcode != ROCE_CNP) {
        qp->came_ns[message] = qp->came_ns[message] ? qp->came_ns[message] : r->time_ns;
        if (r->opcode == ROCE_ACK && qp->left_ns[message] && r->time_ns > qp->left_ns[message])
            qp->trip_ns[message] = r->time_ns - qp->left_ns[message];
    }
}

static int trips_records(void *state, const struct source_trial *trial,
                         const struct record *records, size_t count)
{
    struct round_trips *trips = state;

    for (const struct record *r = records; r < records + count; r++)
        if (judged_record(trial, r) && r->flow < trips->qp_count &&
            trial->plan->groups[trial->plan->flows[r->flow].group].message_packets == 1)
            take_record(trips, trial, r);
    return 0;
}

/*
 * The delays leave out the tester's own replies, which no measure times. Each QP is held against
 * its own least delay, since neither a longer hashed path nor another host's clock is noise.
 */
static void add_samples(struct round_trips *trips, const struct timed_qp *qp)
{
    struct samples *delays = &trips->delays;
    size_t first = delays->count;
    double least_ns = INFINITY;

    for (size_t i = 0; i < MESSAGES_KEPT; i++) {
        if (qp->trip_ns[i])
            samples_add(&trips->times, (double)qp->trip_ns[i]);
        if (qp->left_ns[i] && qp->came_ns[i])
            samples_add(delays, (double)qp->came_ns[i] - (double)qp->left_ns[i]);
    }
    for (size_t i = first; i < delays->count; i++)
        least_ns = fmin(least_ns, delays->values[i]);
    for (size_t i = first; i < delays->count; i++)
        delays->values[i] -= least_ns;
}

static int trips_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct round_trips *trips = state;
    struct samples *delays = &trips->delays;
    struct topic topic =
        gate_topic(trial, "round_trip", "ns", "from a request to its ACK, under a light load");
    struct topic varies =
        gate_topic(trial, "noise", "ns", "by how much the delay of a QP's packets varies");
    struct estimate median = { 0 };
    double noise = NAN, resolution_ns = (double)trial->resolution_ns;

    for (uint32_t nic = 0; nic < PARTNER_NUMBERS; nic++) {
        trips->times.count = delays->count = 0;
        for (uint32_t f = 0; f < trips->qp_count; f++)
            if (gate_nic(trial, f) == nic)
                add_samples(trips, &trips->qps[f]);
        if (trips->times.count < SAMPLES_MIN)
            continue;

        struct estimate own = samples_median(&trips->times);

        median = own.value > median.value ? own : median;
        sort_doubles(delays->values, delays->count);
        if (delays->count)
            noise = fmax(noise, delays->values[(size_t)(NOISE_SHARE * (double)delays->count)]);
    }
    if (median.value == 0) {
        result_undetermined(result, topic, "too few requests were acknowledged");
        return 0;
    }
    result_figure(result, topic,
                  (struct estimate){ round(median.value), fmax(median.low - resolution_ns, 0),
                                     median.high + resolution_ns });
    result_observed(result, "round_trip",
                    json_pack("{so so}", "median_ns", number_json(round(median.value)), "noise_ns",
                              number_json(noise)));
    if (isnan(noise)) {
        result_undetermined(result, varies, "no packet was timed at the tester");
        result_headline(result, textf("a round trip takes %s", quantity(median.value, "ns")));
        return 0;
    }
    result_figure(
        result, varies,
        (struct estimate){ noise, fmax(noise - resolution_ns, 0), noise + resolution_ns });
    result_headline(result, textf("a round trip takes %s, and delays vary by %s",
                                  quantity(median.value, "ns"), quantity(noise, "ns")));
    return 0;
}

const struct measure measure_round_trip = {
    .name = "round_trip",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .per_trial = true,
    .state_bytes = sizeof(struct round_trips),
    .begin_trial = trips_begin,
    .records = trips_records,
    .end_trial = trips_end,
};
