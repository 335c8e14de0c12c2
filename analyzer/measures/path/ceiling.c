/*
 * The most packets a second that the tester sends, and receives. Each group of flows is one burst.
 * One with a single QP tries a lane, and one with more tries the port.
 */
#include "analyzer/measures/path/gate.h"
#include "analyzer/source/load.h"

#define PACKETS_MIN 256U
#define ACKS_KEPT 1024U
#define ACKS_MIN 16U
#define SHORTFALL 0.9

struct packet_span {
    uint64_t packets, first_ns, last_ns;
};

struct burst {
    struct packet_span late;    /* the packets that left behind their time, without a break */
    struct packet_span arrived; /* at our responder */
    uint64_t sent;
    bool refused;      /* by a NAK, as when the path reorders; the next line then does not hold */
    size_t asks, acks; /* the nth ACK of that responder answers the nth packet that asks for one */
    uint64_t asked_ns[ACKS_KEPT], acked_ns[ACKS_KEPT];
};

struct ceiling {
    struct burst bursts[SCENARIO_GROUPS_MAX];
};

static void span_add(struct packet_span *span, uint64_t time_ns)
{
    span->first_ns = span->packets++ ? span->first_ns : time_ns;
    span->last_ns = time_ns;
}

static double span_pps(const struct packet_span *span)
{
    return (double)(span->packets - 1) * 1e9 / fmax((double)(span->last_ns - span->first_ns), 1);
}

static int ceiling_records(void *state, const struct source_trial *trial,
                           const struct record *records, size_t count)
{
    struct ceiling *ceiling = state;

    for (const struct record *r = records; r < records + count; r++) {
        if (r->kind == RECORD_VERBS || !judged_record(trial, r))
            continue;

        struct burst *burst = &ceiling->bursts[trial->plan->flows[r->flow].group];

        if (!record_is_data(r)) {
            burst->refused |= r->opcode == ROCE_ACK && r->syndrome == ROCE_SYNDROME_NAK_SEQUENCE;
            if (r->kind == RECORD_SENT && r->opcode == ROCE_ACK && burst->acks < ACKS_KEPT)
                burst->acked_ns[burst->acks++] = r->time_ns;
        } else if (r->kind == RECORD_RECEIVED) {
            span_add(&burst->arrived, r->time_ns);
            if (r->flags & RECORD_ACK_REQ && burst->asks < ACKS_KEPT)
                burst->asked_ns[burst->asks++] = r->time_ns;
        } else {
            burst->sent++;
            if (r->aux || burst->late.packets)
                span_add(&burst->late, r->time_ns);
        }
    }
    return 0;
}

/* A rate of 0 was not tried. */
struct pace {
    double pps;
    bool is_ceiling;
};

/* Once tx is behind, it sends as fast as it can. A pause would hold it back too. */
static struct pace sending_pace(const struct burst *burst, const struct plan_group *group,
                                const struct result *result)
{
    double asked_pps = (double)group->rate_bps / 8 / load_frame_bytes(result->trial->plan);
    double pps = span_pps(&burst->late);

    if (burst->sent < PACKETS_MIN || result->broken & INVARIANT_NO_PAUSE)
        return (struct pace){ 0 };
    if (burst->late.packets >= PACKETS_MIN && pps < SHORTFALL * asked_pps)
        return (struct pace){ pps, true };
    return (struct pace){ asked_pps, false };
}

/* Of those ACKs, the one that waited least. */
static size_t promptest(const struct burst *burst, size_t first, size_t end)
{
    size_t best = first;

    for (size_t i = first; i < end; i++)
        if (burst->acked_ns[i] + burst->asked_ns[best] < burst->acked_ns[best] + burst->asked_ns[i])
            best = i;
    return best;
}

/* Once rx is behind, its ACKs are further apart than the packets that they answer. */
static struct pace receiving_pace(const struct burst *burst, const struct plan_group *group)
{
    size_t count = min_u64(burst->asks, burst->acks);

    if (burst->arrived.packets < PACKETS_MIN || count < ACKS_MIN || burst->refused ||
        group->conf.ack_coalesce > 1)
        return (struct pace){ 0 };

    size_t early = promptest(burst, 0, count / 4), late = promptest(burst, count * 3 / 4, count);
    double packets = (double)((late - early) * burst->arrived.packets) / (double)burst->asks;
    double acked_ns = (double)(burst->acked_ns[late] - burst->acked_ns[early]);

    if ((double)(burst->asked_ns[late] - burst->asked_ns[early]) < SHORTFALL * acked_ns)
        return (struct pace){ packets * 1e9 / acked_ns, true };
    return (struct pace){ span_pps(&burst->arrived), false };
}

static void report(struct pace pace, const char *part, const char *verb, json_t *facts,
                   struct result *result)
{
    const char *name = textf("%s_%s", part, verb);
    struct topic topic =
        gate_topic(result->trial, name, "1/s",
                   textf("the most packets that a %s of the tester %s", part, verb));

    if (pace.pps <= 0)
        return;
    if (!pace.is_ceiling) {
        result_bound(result, topic, floor(SHORTFALL * pace.pps), NAN, "it kept up with the load");
        return;
    }
    /* A lead, or a reply's own delay, is a few percent of so short a burst. */
    result_figure(result, topic, estimate_around(round(pace.pps), (1 - SHORTFALL) * pace.pps));
    json_object_set_new(facts, name, number_json(round(pace.pps)));
    result_headline(result, textf("a %s of the tester %s no more packets than %s", part, verb,
                                  quantity(pace.pps, "1/s")));
}

static int ceiling_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct ceiling *ceiling = state;
    json_t *facts = json_object();

    for (uint32_t g = 0; g < trial->plan->group_count; g++) {
        const struct plan_group *group = &trial->plan->groups[g];
        const char *part = group->flow_count > 1 ? "port" : "lane";

        report(sending_pace(&ceiling->bursts[g], group, result), part, "sends", facts, result);
        report(receiving_pace(&ceiling->bursts[g], group), part, "receives", facts, result);
    }
    result_observed(result, "ceiling", facts);
    result_headline(result, "no ceiling of the tester showed");
    return 0;
}

/* It overloads the tester on purpose, so it rests on no invariant. */
const struct measure measure_ceiling = {
    .name = "ceiling",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .per_trial = true,
    .state_bytes = sizeof(struct ceiling),
    .records = ceiling_records,
    .end_trial = ceiling_end,
};
