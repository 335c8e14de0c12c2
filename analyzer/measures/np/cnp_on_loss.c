/* Whether CNPs come with NAKs although nothing was marked: a receiver's "slow restart". */
#include "analyzer/core/measure.h"

#define EVENTS_KEPT 4096U
#define NAKS_MIN 3U
/* Of the time between NAKs: chance puts a fifth of all CNPs this near one. */
#define NEAR_SHARE 0.1
#define AGREEMENT 0.9

struct cnp_on_loss {
    bool marked;
    size_t channel;
    size_t nak_count, cnp_count;
    uint64_t naks_ns[EVENTS_KEPT], cnps_ns[EVENTS_KEPT];
};

static int loss_records(void *state, const struct source_trial *trial, const struct record *records,
                        size_t count)
{
    struct cnp_on_loss *loss = state;

    (void)trial;
    for (const struct record *r = records; !loss->marked && r < records + count; r++)
        if (record_is_ce(r) && record_on_wire(r) && record_is_data(r))
            loss->marked = true;
    for (const struct record *r = records; r < records + count; r++) {
        if (r->opcode != ROCE_CNP && r->syndrome != ROCE_SYNDROME_NAK_SEQUENCE)
            continue;
        if (loss->nak_count == EVENTS_KEPT || loss->cnp_count == EVENTS_KEPT)
            break;
        if (r->kind != RECORD_RECEIVED || r->flow == FLOW_NONE)
            continue;
        if (r->opcode == ROCE_CNP) {
            loss->cnps_ns[loss->cnp_count++] = r->time_ns;
        } else if (r->opcode == ROCE_ACK) {
            loss->naks_ns[loss->nak_count++] = r->time_ns;
            loss->channel = record_channel(r) ^ 1;
        }
    }
    return 0;
}

/* One burst of CNPs lies near any NAK within it, however far away the other NAKs are. */
static size_t cnps_near_naks(const struct cnp_on_loss *loss)
{
    uint64_t span_ns = min_u64(loss->naks_ns[loss->nak_count - 1] - loss->naks_ns[0],
                               loss->cnps_ns[loss->cnp_count - 1] - loss->cnps_ns[0]);
    uint64_t near_ns = (uint64_t)(NEAR_SHARE * (double)span_ns / (double)(loss->nak_count - 1));
    size_t near = 0;

    for (size_t c = 0, n = 0; c < loss->cnp_count; c++) {
        while (n < loss->nak_count && loss->naks_ns[n] + near_ns < loss->cnps_ns[c])
            n++;
        near += n < loss->nak_count && loss->naks_ns[n] <= loss->cnps_ns[c] + near_ns;
    }
    return near;
}

static const char *why_undetermined(const struct cnp_on_loss *loss)
{
    if (loss->nak_count < NAKS_MIN)
        return "too few NAKs came";
    if (loss->cnp_count && loss->marked)
        return "packets were marked CE too, which may have drawn the CNPs";
    if (loss->cnp_count && (loss->cnp_count < NAKS_MIN ||
                            (double)cnps_near_naks(loss) < AGREEMENT * (double)loss->cnp_count))
        return "CNPs came, but not in step with the NAKs; something on the path may be marking";
    return NULL;
}

static void draw_counts(json_t *chart, const char *name, const uint64_t *times_ns, size_t count,
                        enum chart_style style)
{
    json_t *points = chart_curve(chart, name, style);

    chart_point(points, 0, 0);
    for (size_t i = 0; i < count; i++)
        chart_point(points, (double)times_ns[i], (double)i + 1);
}

static int loss_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct cnp_on_loss *loss = state;
    struct topic topic = parameter_topic(NP_CNP_ON_NAK, NULL);
    const char *why = why_undetermined(loss);

    /* A capture may lack CNPs that were sent, and marks that were made beyond it. */
    if (trial->notes && (why || !loss->cnp_count)) {
        if (loss->cnp_count && !loss->marked)
            result_warning(result, "CNPs came, but no CE mark was captured. Either a "
                                   "switch marks beyond the capture point, or the "
                                   "receiver sends CNPs on loss; too few NAKs came in "
                                   "step with them to show that.");
        return 0;
    }
    if (why) {
        result_undetermined(result, topic, why);
        result_headline(result, "it cannot be told whether loss draws CNPs");
        return 0;
    }
    json_t *chart =
        chart_add(result, "NAKs and CNPs", "Packets were dropped, and none was marked.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "so far", "", false });

    topic.device = channel_name(trial, loss->channel);
    result_flag(result, topic, loss->cnp_count > 0);
    result_headline(result, textf("with no CE mark, the receiver NIC's %zu NAKs came with %zu CNPs",
                                  loss->nak_count, loss->cnp_count));
    draw_counts(chart, "NAKs", loss->naks_ns, loss->nak_count, CHART_LINE);
    draw_counts(chart, "CNPs", loss->cnps_ns, loss->cnp_count, CHART_POINTS);
    exhibit_chart(result, NP_CNP_ON_NAK, chart, NOWHERE);
    exhibit_seen(result, NP_CNP_ON_NAK,
                 textf("%zu NAKs came back, and %zu CNPs.", loss->nak_count, loss->cnp_count));
    return 0;
}

const struct measure measure_cnp_on_loss = {
    .name = "cnp_on_loss",
    .evidence = EVIDENCE_FRAMES,
    .invariants = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED,
    .per_trial = true,
    .state_bytes = sizeof(struct cnp_on_loss),
    .records = loss_records,
    .end_trial = loss_end,
};
